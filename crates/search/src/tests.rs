//! What SQL cannot show. The results that it can are in `tests/sql`, where PostgreSQL checks them.

use super::*;
use crate::checksum::checksum;

struct Unicode;

impl Env for Unicode {
    fn is_letter(&self, c: char) -> Option<bool> {
        Some(c.is_alphanumeric())
    }

    fn is_mark(&self, c: char) -> bool {
        unicode_normalization::char::is_combining_mark(c)
    }

    fn lower_char(&self, c: char) -> char {
        c.to_lowercase().next().unwrap_or(c)
    }

    fn lower(&self, text: &str) -> String {
        text.to_lowercase()
    }

    fn is_interrupted(&self) -> bool {
        false
    }
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let pieces: Vec<_> =
        "a,b,the,or,ing,e,com,1,20,é,ß,ия,ς,\u{301},日, , , ,!,&,|,(,),<->,<2>,:,*,A,',\",\\,\
                          -,.,/,@,_,~,<,>,<script>,</script>,&amp;,<!--,-->,://,%"
            .split(',')
            .chain([","])
            .collect();
    (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn copy(text: &str, out: &mut Vec<u8>) -> std::result::Result<(), ()> {
    out.extend(text.bytes());
    Ok(())
}

fn utf8(bytes: &[u8]) -> Option<String> {
    String::from_utf8(bytes.to_vec()).ok()
}

fn check_forms_of_vector(vector: &Vector) {
    assert_eq!(&Vector::decode(&vector.encode().unwrap()).unwrap(), vector);
    assert_eq!(&Vector::parse(&vector.to_string()).unwrap(), vector);
    let mut sent = Vec::new();
    vector.send(&mut sent, copy).unwrap();
    assert_eq!(&Vector::receive(&sent, utf8).unwrap(), vector);
}

fn check_forms_of_query(query: &Query) {
    assert_eq!(&Query::decode(&query.encode().unwrap()).unwrap(), query);
    assert_eq!(Query::parse(&query.to_string()).unwrap().to_string(), query.to_string());
    let mut sent = Vec::new();
    query.send(&mut sent, copy).unwrap();
    assert_eq!(&Query::receive(&sent, utf8).unwrap(), query);
}

#[test]
fn any_text_is_read_or_refused_and_all_forms_agree() {
    let mut random = fastrand::Rng::with_seed(1);
    let configs: Vec<_> = Config::all().collect();
    let ranking = Ranking::new(None, 63).unwrap();
    for round in 0..20_000 {
        let text = random_text(&mut random);
        let config = configs[round % configs.len()];
        let wholes = tokens(&text, &Unicode).filter(|token| !token.kind.has_parts());
        assert_eq!(wholes.map(|token| token.text).collect::<String>(), text);
        Vector::parse(&text).iter().for_each(check_forms_of_vector);
        Query::parse(&text).iter().for_each(check_forms_of_query);
        config.query(&text, QueryStyle::Operators, &Unicode).iter().for_each(check_forms_of_query);

        let mut document = Document::new(config);
        document.add(&text, &Unicode).unwrap();
        let vector = document.finish();
        check_forms_of_vector(&vector);
        let phrase = config.query(&text, QueryStyle::Phrase, &Unicode).unwrap();
        assert_eq!(phrase.matches(&vector), Ok(!vector.entries().is_empty()), "{text}");

        let query =
            config.query(&random_text(&mut random), QueryStyle::WebSearch, &Unicode).unwrap();
        check_forms_of_query(&query);
        check_forms_of_query(&query.rewrite(&phrase, &query.without_negations()).unwrap());
        assert_eq!(query.matches_stored(&vector.encode().unwrap()), query.matches(&vector));
        assert!((0.0..1.0).contains(&ranking.rank(&vector, &query, &Unicode).unwrap()));
        assert!((0.0..1.0).contains(&ranking.rank_by_covers(&vector, &query, &Unicode).unwrap()));
        let options = format!("MinWords=1, MaxWords={}, MaxFragments={}", 2 + round % 2, round % 3);
        config
            .headline(&text, &query, &HeadlineOptions::parse(&options).unwrap(), &Unicode)
            .unwrap();
    }
}

#[test]
fn damaged_forms_give_errors() {
    let mut random = fastrand::Rng::with_seed(2);
    let vector = Vector::parse("a:1A,2 b cat:3").unwrap();
    let query = Query::parse("!a:*B <2> (b | cat) & d").unwrap();
    let mut forms = [vector.encode().unwrap(), query.encode().unwrap(), Vec::new(), Vec::new()];
    vector.send(&mut forms[2], copy).unwrap();
    query.send(&mut forms[3], copy).unwrap();
    let mut refused = 0;
    for round in 0..4000 {
        let mut bytes = forms[round % 4].clone();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        let read = match round % 4 {
            0 => Vector::decode(&bytes).and_then(|vector| query.matches(&vector)),
            1 => Query::decode(&bytes).and_then(|query| query.matches(&vector)),
            2 => Vector::receive(&bytes, utf8).and_then(|vector| query.matches(&vector)),
            _ => Query::receive(&bytes, utf8).and_then(|query| query.matches(&vector)),
        };
        refused += usize::from(read.is_err());
    }
    assert!(refused > 1000);
}

#[test]
fn a_deep_query_needs_no_stack() {
    let text = format!("{}a{}", "!(a | ".repeat(100_000), ")".repeat(100_000));
    let query = Query::parse(&text).unwrap();
    check_forms_of_query(&query);
    assert_eq!(query.matches(&Vector::parse("a").unwrap()), Ok(false));
    assert_eq!(query.rewrite(&query, &query).unwrap_err().kind, ErrorKind::TooComplex);
}

#[test]
fn a_match_has_a_limit_on_its_work() {
    let words: Vec<_> = (0..20_000).map(|n| format!("a{n}")).collect();
    let query = Query::parse(&vec!["a:*"; 2000].join(" | ")).unwrap();
    let outcome = query.matches(&Vector::parse(&words.join(" ")).unwrap());
    assert_eq!(outcome.unwrap_err().kind, ErrorKind::TooLarge);
}

#[test]
fn the_stemmers_are_those_that_indexes_were_made_with() {
    let lists = Dictionary::all().flat_map(|dictionary| dictionary.stop_words());
    let mut words: Vec<_> = lists.copied().collect();
    words.sort_unstable();
    let stems = Dictionary::all().flat_map(|dictionary| {
        words
            .iter()
            .flat_map(move |word| [word.to_string(), format!("{word}ationes")])
            .map(move |word| dictionary.lexeme(&word, &Unicode).unwrap_or_default())
    });
    assert_eq!(
        (STEMMERS, checksum(stems.collect::<String>().as_bytes())),
        ("snowball-1", 1268438064)
    );
}
