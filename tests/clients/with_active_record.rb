# ActiveRecord: a migration, a schema dump that loads into another database, and fixtures.

require "active_record"
require "active_record/fixtures"
require "stringio"
require "tmpdir"

def check(actual, expected)
  raise "expected #{expected.inspect}, got #{actual.inspect}" unless actual == expected
end

def dump
  ActiveRecord::SchemaDumper.dump(ActiveRecord::Base.connection, StringIO.new).string
end

url = ARGV.fetch(0)
ActiveRecord::Migration.verbose = false
ActiveRecord::Base.establish_connection(url)
ActiveRecord::Schema.define(version: 1) do
  enable_extension "pgcrypto"
  create_table :authors, id: :uuid, comment: "People" do |t|
    t.string :name, null: false, collation: "en-US-x-icu"
    t.inet :address
    t.jsonb :links, default: {}
    t.index "lower(name)", unique: true
  end
  create_table :books do |t|
    t.references :author, type: :uuid, foreign_key: { on_delete: :cascade }
    t.string :title, limit: 80, default: "Untitled"
    t.decimal :price, precision: 7, scale: 2
    t.string :tags, array: true, default: []
    t.timestamps
    t.check_constraint "price > 0", name: "costs_something"
  end
  add_index :books, %i[title price], order: { price: :desc }, algorithm: :concurrently
end

schema = dump
[
  'enable_extension "pgcrypto"',
  't.string "name", null: false, collation: "en-US-x-icu"',
  't.index ["title", "price"], name: "index_books_on_title_and_price", order: { price: :desc }',
  'add_foreign_key "books", "authors", on_delete: :cascade'
].each { |line| check(schema.include?(line) || schema, true) }
check(schema.scan(/create_table "(\w+)"/).flatten, %w[authors books])

ActiveRecord::Base.connection.create_database("reloaded")
ActiveRecord::Base.establish_connection(url.sub(%r{/\w+$}, "/reloaded"))

class Author < ActiveRecord::Base
  has_many :books
end

class Book < ActiveRecord::Base
  belongs_to :author
end

Dir.mktmpdir do |folder|
  File.write("#{folder}/schema.rb", schema)
  load "#{folder}/schema.rb"
  check(dump, schema)

  # The books come first, so their foreign key must be switched off.
  File.write("#{folder}/books.yml", "nana:\n  author: zola\n  title: Nana\n  price: 9.5\n")
  File.write("#{folder}/authors.yml", "zola:\n  name: Émile\neco:\n  name: Umberto\n")
  ActiveRecord::FixtureSet.create_fixtures(folder, %w[books authors])
end

check(Author.order(:name).pluck(:name), %w[Émile Umberto])
check(Author.where("name ILIKE ?", "éMI%").first.books.pluck(:title), ["Nana"])
check(Book.create!(author: Author.first, price: 1).reload.title, "Untitled")
begin
  Author.create!(name: "ÉMILE")
  raise "a duplicate got in"
rescue ActiveRecord::RecordNotUnique
  check(Author.count, 2)
end

# A cached statement survives a migration.
check(Book.find_by(title: "Nana").price, 9.5)
ActiveRecord::Base.connection.execute("ALTER TABLE books ADD pages integer")
check(Book.find_by(title: "Nana").price, 9.5)
