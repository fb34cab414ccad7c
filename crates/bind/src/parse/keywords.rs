//! The keywords of the grammar, as the parser itself treats them.

use pg_query::NodeEnum;
use pg_query::protobuf::{KeywordKind, Token};

use super::parse;

pub struct Keyword {
    pub word: String,
    /// PostgreSQL's letter for where it may be a name, and the same in words.
    pub category: (char, &'static str),
    /// Whether it can name a result column without AS.
    pub is_bare_label: bool,
}

/// Lists the keywords in alphabetical order.
pub fn sql_keywords() -> Vec<Keyword> {
    let tokens = (0..=Token::Uminus as i32).filter_map(|number| Token::try_from(number).ok());
    let mut keywords: Vec<_> = tokens.filter_map(keyword).collect();
    keywords.sort_by(|a, b| a.word.cmp(&b.word));
    keywords
}

fn keyword(token: Token) -> Option<Keyword> {
    // The suffix keeps a token's name apart from C's macros.
    let name = token.as_str_name();
    let word = name.strip_suffix("_P").unwrap_or(name).to_ascii_lowercase();
    let scanned =
        pg_query::scan_tokens(&word).ok()?.pop().filter(|scanned| scanned.token() == token)?;
    let category = match scanned.keyword_kind() {
        KeywordKind::NoKeyword => return None,
        KeywordKind::UnreservedKeyword => ('U', "unreserved"),
        KeywordKind::ColNameKeyword => ('C', "unreserved (cannot be function or type name)"),
        KeywordKind::TypeFuncNameKeyword => ('T', "reserved (can be function or type name)"),
        KeywordKind::ReservedKeyword => ('R', "reserved"),
    };
    Some(Keyword { is_bare_label: is_bare_label(&word), word, category })
}

fn is_bare_label(word: &str) -> bool {
    let statements = parse(&format!("SELECT 1 {word}")).unwrap_or_default();
    let Some(NodeEnum::SelectStmt(select)) = statements.first().map(|statement| &statement.tree)
    else {
        return false;
    };
    let first = select.target_list.first().and_then(|target| target.node.as_ref());
    matches!(first, Some(NodeEnum::ResTarget(target)) if target.name == word)
}
