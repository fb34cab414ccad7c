//! Guessing a column's type. Each value rules out the types that would change it, and text is what
//! is left when all are ruled out.

use tarn_batch::{DECIMAL_DIGITS_MAX, SqlType, vector};
use tarn_catalog::Attribute;
use tarn_types::{Error, Result, Type, err};

use super::column::{Reading, clip};
use super::field::Field;
use super::literal::{self, DateOrder, Moment, Number};
use super::options::Options;

/// Numbers with more places than this, and not all with the same, are taken for measurements.
const MONEY_PLACES_MAX: usize = 4;
/// The digits of a decimal of 64 bits, and how many of them are left free for larger values.
const NARROW_DIGITS: usize = 18;
const SPARE_DIGITS: usize = 3;

#[derive(Clone)]
pub struct Guess {
    has_values: bool,
    /// Whether there has been a string of JSON, and an object or an array.
    has_strings: bool,
    has_nested: bool,
    has_scalars: bool,
    may_be_boolean: bool,
    may_be_time: bool,
    /// The numbers as read with a decimal point, and with a decimal comma.
    with_point: Option<Numbers>,
    with_comma: Option<Numbers>,
    moments: Option<Moments>,
}

#[derive(Clone, Default)]
struct Numbers {
    whole_digits: usize,
    /// The fewest and the most digits after the separator.
    places: Option<(usize, usize)>,
    exceeds_bigint: bool,
    exceeds_float: bool,
    needs_float: bool,
    /// Whether some number shows that the separator does not set off thousands.
    is_clear: bool,
    /// A number whose separator may do so.
    unclear: Option<String>,
}

#[derive(Clone, Default)]
struct Moments {
    has_times: bool,
    has_offsets: bool,
    lacks_offsets: bool,
    excludes_day_first: bool,
    excludes_month_first: bool,
    /// A date that ends in its year.
    year_last: Option<String>,
}

impl Default for Guess {
    fn default() -> Guess {
        Guess {
            has_values: false,
            has_strings: false,
            has_nested: false,
            has_scalars: false,
            may_be_boolean: true,
            may_be_time: true,
            with_point: Some(Numbers::default()),
            with_comma: Some(Numbers::default()),
            moments: Some(Moments::default()),
        }
    }
}

impl Guess {
    pub fn add(&mut self, field: Field) {
        let Some(text) = field.text().map(str::trim_ascii) else { return };
        self.has_strings |= matches!(field, Field::String { .. }) && !text.is_empty();
        self.has_nested |= matches!(field, Field::Nested(_));
        self.has_scalars |= matches!(field, Field::Scalar(_));
        if text.is_empty() {
            return;
        }
        self.has_values = true;
        self.may_be_boolean = self.may_be_boolean && literal::boolean(text).is_some();
        self.may_be_time = self.may_be_time && literal::time(text).is_some();
        self.with_point.take_if(|numbers| numbers.add(text, b'.').is_none());
        self.with_comma.take_if(|numbers| numbers.add(text, b',').is_none());
        self.moments.take_if(|moments| moments.add(text).is_none());
    }

    /// Returns whether some value has been seen, and all could be of a type other than text.
    pub fn is_typed(&self) -> bool {
        let is_number = self.with_point.is_some() || self.with_comma.is_some();
        self.has_values
            && (self.may_be_boolean || self.may_be_time || is_number || self.moments.is_some())
    }

    /// `commas_are_usual` says that the file is laid out as where the comma is the decimal mark.
    pub fn finish(
        &self,
        (name, declared): (&str, Option<&Attribute>),
        options: &Options,
        commas_are_usual: bool,
    ) -> Result<Reading> {
        let Some(&Attribute { ty, typmod, .. }) = declared else {
            return self.best(name, options, commas_are_usual);
        };
        let sql = SqlType { ty, typmod };
        if !ty.is_built_in() || ty.element().is_some() || vector::data_type(sql).is_none() {
            return Err(Error::unsupported(format_args!("reading column \"{name}\" as {sql}"))
                .with_hint("Read it as text, and cast it."));
        }
        let has_commas = self.with_point.is_none()
            && self.with_comma.as_ref().is_some_and(|numbers| numbers.is_clear);
        let decimal_separator =
            options.decimal_separator.unwrap_or(if has_commas { b',' } else { b'.' });
        let date_order = match &self.moments {
            Some(moments) if ty.category() == 'D' => moments.order(name, options)?,
            _ => options.date_order,
        };
        Ok(Reading { sql, is_declared: true, decimal_separator, date_order })
    }

    fn best(&self, name: &str, options: &Options, commas_are_usual: bool) -> Result<Reading> {
        let plain = |ty| Ok(Reading::guessed(SqlType::plain(ty)));
        if options.all_varchar || !self.has_values {
            return plain(Type::TEXT);
        } else if self.has_nested || (self.has_strings && self.has_scalars) {
            return plain(Type::JSONB);
        } else if self.may_be_boolean && !self.has_strings {
            return plain(Type::BOOL);
        } else if self.may_be_time {
            return plain(Type::TIME);
        }
        if let Some((moments, ty)) =
            self.moments.as_ref().and_then(|moments| Some((moments, moments.ty()?)))
        {
            return Ok(Reading { date_order: moments.order(name, options)?, ..plain(ty)? });
        }
        let (numbers, decimal_separator) = match (options.decimal_separator, &self.with_point) {
            (Some(b','), _) | (None, None) => (&self.with_comma, b','),
            _ => (&self.with_point, b'.'),
        };
        let numbers = numbers.as_ref().filter(|_| !self.has_strings);
        let Some((numbers, sql)) = numbers.and_then(|numbers| Some((numbers, numbers.ty()?)))
        else {
            return plain(if self.has_scalars { Type::JSONB } else { Type::TEXT });
        };
        match numbers
            .unclear
            .as_ref()
            .filter(|_| !numbers.is_clear && options.decimal_separator.is_none())
        {
            Some(number) if commas_are_usual => Err(err!(
                INVALID_TEXT_REPRESENTATION,
                "column \"{name}\" has numbers such as \"{number}\", which can be read in two ways"
            )
            .with_hint("Pass decimal_separator => '.' or ','.")),
            Some(_) if decimal_separator == b',' => plain(Type::TEXT),
            _ => Ok(Reading { decimal_separator, ..Reading::guessed(sql) }),
        }
    }
}

impl Numbers {
    fn add(&mut self, text: &str, separator: u8) -> Option<()> {
        let Some(number) = Number::parse(text, separator) else {
            self.needs_float = true;
            return literal::non_finite(text).map(drop);
        };
        let places = number.fraction.len();
        self.whole_digits = self.whole_digits.max(number.whole.len());
        let (fewest, most) = self.places.unwrap_or((places, places));
        self.places = Some((fewest.min(places), most.max(places)));
        self.exceeds_bigint |= number.integer().is_none();
        self.exceeds_float = self.exceeds_float || number.float().is_none();
        self.needs_float |= number.has_exponent;
        if places == 3 && (1..=3).contains(&number.whole.len()) && number.whole != "0" {
            self.unclear.get_or_insert_with(|| text.to_owned());
        } else {
            self.is_clear |= places > 0;
        }
        Some(())
    }

    fn ty(&self) -> Option<SqlType> {
        let (fewest, most) = self.places?;
        let digits = self.whole_digits + most;
        let is_measured = self.needs_float || (most > MONEY_PLACES_MAX && fewest != most);
        if is_measured && !self.exceeds_float {
            Some(SqlType::plain(Type::FLOAT8))
        } else if self.needs_float || digits > DECIMAL_DIGITS_MAX.into() {
            None
        } else if most == 0 && !self.exceeds_bigint {
            Some(SqlType::plain(Type::INT8))
        } else if digits + SPARE_DIGITS <= NARROW_DIGITS {
            Some(SqlType::decimal(NARROW_DIGITS as u8, most as u8))
        } else {
            Some(SqlType::decimal(DECIMAL_DIGITS_MAX, most as u8))
        }
    }
}

impl Moments {
    fn add(&mut self, text: &str) -> Option<()> {
        let moment = Moment::parse(text)?;
        self.has_times |= moment.time.is_some();
        self.has_offsets |= moment.offset.is_some();
        self.lacks_offsets |= moment.offset.is_none();
        self.excludes_day_first |= moment.days(Some(DateOrder::DayFirst)).is_none();
        self.excludes_month_first |= moment.days(Some(DateOrder::MonthFirst)).is_none();
        if !moment.is_year_first {
            self.year_last.get_or_insert_with(|| clip(text).to_owned());
        }
        (!self.excludes_day_first || !self.excludes_month_first).then_some(())
    }

    fn ty(&self) -> Option<Type> {
        match (self.has_times, self.has_offsets, self.lacks_offsets) {
            (false, ..) => Some(Type::DATE),
            (_, false, _) => Some(Type::TIMESTAMP),
            (_, _, false) => Some(Type::TIMESTAMPTZ),
            _ => None,
        }
    }

    fn order(&self, name: &str, options: &Options) -> Result<Option<DateOrder>> {
        match &self.year_last {
            Some(_) if options.date_order.is_some() => Ok(options.date_order),
            None => Ok(options.date_order),
            Some(_) if self.excludes_day_first => Ok(Some(DateOrder::MonthFirst)),
            Some(_) if self.excludes_month_first => Ok(Some(DateOrder::DayFirst)),
            Some(date) => Err(err!(
                INVALID_DATETIME_FORMAT,
                "column \"{name}\" has dates such as \"{date}\", which can be read in two ways"
            )
            .with_hint("Pass date_order => 'dmy' or 'mdy'.")),
        }
    }
}
