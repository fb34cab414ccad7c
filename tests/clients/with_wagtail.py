"""Wagtail: its migrations, then pages that are published, searched for and unpublished."""

import io
import sys
from urllib.parse import urlparse

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

url = urlparse(sys.argv[1])
DJANGO = ["auth", "contenttypes", "postgres"]
WAGTAIL = ["users", "documents", "images", "search", "admin"]
settings.configure(
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": url.hostname,
            "PORT": url.port,
            "USER": url.username,
            "PASSWORD": url.password,
            "NAME": url.path[1:],
        }
    },
    INSTALLED_APPS=[
        *(f"wagtail.{app}" for app in WAGTAIL),
        *["wagtail", "taggit"],
        *(f"django.contrib.{app}" for app in DJANGO),
    ],
    SECRET_KEY="only for this test",
    STATIC_URL="/static/",
    WAGTAILSEARCH_BACKENDS={
        "default": {"BACKEND": "wagtail.search.backends.database", "SEARCH_CONFIG": "english"}
    },
)
django.setup()
call_command("migrate", stdout=io.StringIO())

Page = apps.get_model("wagtailcore.Page")
home = Page.objects.get(depth=2)
for title in ["Sailing boats", "A boat, and a boat house", "Mountain lakes", "Unfinished boats"]:
    page = home.add_child(instance=Page(title=title, live=False))
    revision = page.save_revision()
    if not title.startswith("Unfinished"):
        revision.publish()


def titles(pages):
    return [page.title for page in pages]


live = Page.objects.live()
for _ in range(2):
    assert titles(live.search("boat")) == ["A boat, and a boat house", "Sailing boats"]
    assert titles(live.search("sailed boat", operator="and")) == ["Sailing boats"]
    assert titles(live.autocomplete("moun")) == ["Mountain lakes"]
    call_command("update_index", stdout=io.StringIO())

Page.objects.get(title="Sailing boats").unpublish()
Page.objects.get(title="Mountain lakes").delete()
assert titles(live.search("boats lakes", operator="or")) == ["A boat, and a boat house"]
