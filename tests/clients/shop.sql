-- An ordinary schema, with one of each thing that pg_dump writes for it.
CREATE ROLE clerk;
CREATE ROLE "Back Office" LOGIN;
CREATE SCHEMA shop AUTHORIZATION "Back Office";
COMMENT ON SCHEMA shop IS 'What we sell';
GRANT USAGE ON SCHEMA shop TO clerk;

CREATE SEQUENCE shop.tickets AS integer START 100 INCREMENT 5 MAXVALUE 1000000 CYCLE;
CREATE TABLE shop.customers (
    id serial PRIMARY KEY,
    name varchar(40) NOT NULL CHECK (name <> ''),
    email text UNIQUE,
    code char(3) DEFAULT 'n/a',
    tags text[] DEFAULT '{}',
    profile jsonb,
    joined timestamptz NOT NULL DEFAULT now(),
    referrer integer REFERENCES shop.customers ON DELETE SET NULL
);
CREATE TABLE shop.orders (
    id bigint GENERATED ALWAYS AS IDENTITY (START WITH 1000) PRIMARY KEY,
    customer integer NOT NULL REFERENCES shop.customers DEFERRABLE INITIALLY DEFERRED,
    ticket integer DEFAULT nextval('shop.tickets'),
    gone text,
    net numeric(10, 2) CONSTRAINT not_negative CHECK (net >= 0),
    gross numeric GENERATED ALWAYS AS (net * 1.2) STORED,
    day date,
    UNIQUE (customer, ticket)
) WITH (fillfactor = 90);
ALTER TABLE shop.orders DROP COLUMN gone;
CREATE TABLE "Odd ""Name""" (
    "select" uuid, raw bytea, wait interval, at time, ratio float8, small real, yes boolean,
    grid smallint[], doc json, stamp timestamp(3)
);
CREATE TABLE empty ();

CREATE INDEX by_name ON shop.customers (lower(name), joined DESC NULLS LAST);
CREATE UNIQUE INDEX by_day ON shop.orders (day, id) INCLUDE (net) WHERE net > 10;
CREATE INDEX by_email ON shop.customers (email text_pattern_ops);

CREATE FUNCTION shop.with_tax(net numeric, rate numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE STRICT AS $$ SELECT net * (1 + rate) $$;
CREATE VIEW shop.totals AS
    SELECT c.name, count(o.id) AS orders, shop.with_tax(sum(o.net), 0.2) AS total
    FROM shop.customers c LEFT JOIN shop.orders o ON o.customer = c.id GROUP BY c.id;
CREATE VIEW best AS SELECT name FROM shop.totals WHERE orders > 1 ORDER BY total DESC LIMIT 3;

COMMENT ON TABLE shop.customers IS 'It''s everyone';
COMMENT ON COLUMN shop.customers.code IS 'Region';
COMMENT ON CONSTRAINT not_negative ON shop.orders IS 'No refunds';
COMMENT ON INDEX shop.by_name IS 'For search';
COMMENT ON VIEW best IS 'Top three';
ALTER TABLE shop.orders OWNER TO "Back Office";
GRANT SELECT, INSERT ON shop.orders, shop.totals TO clerk;
GRANT UPDATE ON shop.customers TO clerk WITH GRANT OPTION;
GRANT USAGE ON SEQUENCE shop.tickets TO PUBLIC;
REVOKE EXECUTE ON FUNCTION shop.with_tax FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT SELECT ON TABLES TO clerk;

INSERT INTO shop.customers (name, email, tags, profile, joined, referrer)
SELECT 'c' || n, n || '@example.com', ARRAY['a,b', NULL], jsonb_build_object('n', n),
       '2026-01-01 00:00+02'::timestamptz + n * interval '1.5 h', nullif(n / 2, 0)
FROM generate_series(1, 50) n;
INSERT INTO shop.orders (customer, net, day)
SELECT 1 + n % 50, n / 7.0, '2026-01-01'::date + n FROM generate_series(1, 500) n;
INSERT INTO "Odd ""Name""" VALUES
    (md5('')::uuid, '\x005c0a', '1 mon -2 days 3 s', '24:00', 0.1, 'NaN', true, '{{1,2},{3,4}}',
     E'{"a":\t"\\\\."}', 'infinity'),
    (NULL, '', NULL, NULL, '-0', 1e-40, NULL, '{}', NULL, '0044-03-15 BC');
INSERT INTO empty DEFAULT VALUES;

CREATE TYPE shop.state AS ENUM ('open', 'paid');
ALTER TYPE shop.state ADD VALUE 'it''s sent' BEFORE 'paid';
CREATE DOMAIN shop.sku AS varchar(8) COLLATE "C" NOT NULL DEFAULT 'none' CHECK (VALUE <> '');
CREATE DOMAIN amount AS integer;
ALTER DOMAIN amount ADD CONSTRAINT taxable CHECK (shop.with_tax(VALUE, 0) > 0) NOT VALID;
CREATE TYPE shop.line AS (sku shop.sku, gone text, amount amount, states shop.state[]);
ALTER TYPE shop.line DROP ATTRIBUTE gone;
CREATE TYPE shop.size AS (litres integer, state shop.state);
CREATE TABLE shop.parcels (
    state shop.state DEFAULT 'open' CHECK (state <> 'paid'),
    first shop.line DEFAULT '(a,1,{open})',
    size shop.size DEFAULT ROW(1, 'open'),
    lines shop.line[],
    blank empty
);
CREATE INDEX by_state ON shop.parcels (((first).amount + 1)) WHERE state = 'open';
ALTER INDEX shop.by_state ALTER 1 SET STATISTICS 50;
CREATE FUNCTION shop.weigh(line shop.line, extra amount) RETURNS amount
    LANGUAGE sql AS $$ SELECT line.amount + extra $$;
INSERT INTO shop.parcels VALUES (DEFAULT, DEFAULT, DEFAULT, '{"(b,2,\"{open,paid}\")",NULL}', '()');
CREATE MATERIALIZED VIEW shop.waiting AS
    SELECT state, (first).sku FROM shop.parcels WHERE state < 'paid'::shop.state;
CREATE UNIQUE INDEX by_sku ON shop.waiting (sku);
CREATE MATERIALIZED VIEW recount AS SELECT count(*) FROM shop.waiting;
CREATE STATISTICS shop.habits (dependencies) ON customer, (day + 1) FROM shop.orders;
ALTER STATISTICS shop.habits SET STATISTICS 10;
COMMENT ON TYPE shop.state IS 'Where it is';
COMMENT ON TYPE shop.line IS 'One article';
COMMENT ON COLUMN shop.line.sku IS 'Which';
COMMENT ON CONSTRAINT sku_check ON DOMAIN shop.sku IS 'Not blank';
COMMENT ON MATERIALIZED VIEW shop.waiting IS 'Not paid yet';
COMMENT ON STATISTICS shop.habits IS 'Who buys when';
ALTER TYPE shop.line OWNER TO "Back Office";
REVOKE USAGE ON TYPE shop.line, shop.state FROM PUBLIC;
GRANT USAGE ON DOMAIN shop.sku TO clerk;

-- Code.
CREATE FUNCTION shop.describe(who shop.customers, OUT label text, state shop.state DEFAULT 'open', VARIADIC notes text[] DEFAULT '{}')
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = '' SET work_mem = '8MB'
    AS $$ BEGIN label := concat_ws(' ', who.name, state, notes[1]); END $$;
CREATE FUNCTION shop.first_of(list anyarray, at int DEFAULT 1) RETURNS anyelement LANGUAGE sql AS 'SELECT list[at]';
CREATE VIEW shop.labels AS SELECT shop.describe(c), shop.first_of(tags) FROM shop.customers c;
CREATE PROCEDURE shop.count_orders(INOUT total bigint, OUT at date) LANGUAGE plpgsql SET search_path = shop, pg_temp
    AS $$ BEGIN total := total + (SELECT count(*) FROM orders); END $$;
COMMENT ON PROCEDURE shop.count_orders IS 'Adds them up';
ALTER PROCEDURE shop.count_orders OWNER TO "Back Office";
GRANT EXECUTE ON ALL PROCEDURES IN SCHEMA shop TO clerk;
