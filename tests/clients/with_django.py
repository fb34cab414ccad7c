"""Django: the migrations of its own apps, forwards and back, and the ORM on their tables."""

import io
import sys
from urllib.parse import urlparse

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction
from django.db.models import Count

url = urlparse(sys.argv[1])
APPS = ["admin", "sessions", "flatpages", "redirects", "sites", "auth", "contenttypes"]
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
    INSTALLED_APPS=[f"django.contrib.{app}" for app in APPS],
    SITE_ID=1,
    SILENCED_SYSTEM_CHECKS=[f"admin.E4{n:02}" for n in range(11)],
)
django.setup()


def manage(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


assert "Applying sessions.0001_initial... OK" in manage("migrate")
assert "No migrations to apply." in manage("migrate")
assert "username = models.CharField(unique=True, max_length=150)" in manage("inspectdb")

User, Group = apps.get_model("auth.User"), apps.get_model("auth.Group")
users = User.objects.bulk_create(User(username=f"u{n}") for n in range(5))
crew = Group.objects.create(name="crew")
crew.user_set.add(*users[:3])
assert list(Group.objects.annotate(n=Count("user")).values_list("name", "n")) == [("crew", 3)]
assert User.objects.filter(username__istartswith="U", groups=None).count() == 2
try:
    with transaction.atomic():
        crew.user_set.add(999)
    raise AssertionError("the deferred foreign key should fail the commit")
except IntegrityError:
    assert crew.user_set.count() == 3

manage("flush", "--no-input")
assert not User.objects.exists()
for app in APPS:
    manage("migrate", app, "zero")
assert connection.introspection.table_names() == ["django_migrations"]
