//! Keeping passwords out of logs and views.

use std::borrow::Cow;

use pg_query::protobuf::Token;

const HIDDEN: &str = "'********'";

/// The words that mark a statement whose strings may be secrets.
const TELLTALES: [&str; 3] = ["password", "define_catalog_connection", "create_simple_secret"];

/// Returns SQL with every string hidden, if any may be a password. It need not be valid.
pub fn without_secrets(sql: &str) -> Cow<'_, str> {
    let lower = sql.to_ascii_lowercase();
    let Some(first) =
        TELLTALES.iter().filter_map(|word| Some(lower.find(word)? + word.len())).min()
    else {
        return sql.into();
    };
    let Ok(tokens) = pg_query::scan_tokens(sql) else {
        return format!("{} {HIDDEN}", &sql[..first]).into();
    };
    let mut shown = String::new();
    let mut end = 0;
    let mut follows_telltale = false;
    for token in tokens {
        let Some(text) = sql.get(token.start as usize..token.end as usize) else { break };
        // A password in the wrong quotes, or in none, is still a password.
        let is_misquoted = follows_telltale && token.token() == Token::Ident;
        let is_secret = matches!(token.token(), Token::Sconst | Token::Usconst) || is_misquoted;
        shown += sql.get(end..token.start as usize).unwrap_or_default();
        shown += if is_secret { HIDDEN } else { text };
        (end, follows_telltale) = (token.end as usize, token.token() == Token::Password);
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_hidden_however_it_is_written() {
        for password in [
            "'tarn'",
            "E'ta\\'rn'",
            "$x$tarn$x$",
            "U&'tarn'",
            "'ta'\n'rn'",
            "\"tarn\"",
            "tarn",
            "'tarn",
        ] {
            let sql = format!("alter role ann PassWord {password}");
            assert_eq!(without_secrets(&sql), "alter role ann PassWord '********'");
        }
        assert_eq!(without_secrets("SELECT 'plain'"), "SELECT 'plain'");
    }
}
