//! XML tags and entities. Each function returns the length of the one that a text starts with.

use crate::syntax::is_space;

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || ":_.-".contains(c)
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == ':' || c == '_'
}

/// Also notes whether the text after the tag is a script or a style, which has no words.
pub(super) fn tag(text: &str, is_in_script: &mut bool) -> Option<usize> {
    let inner = text.strip_prefix('<')?;
    if let Some(comment) = inner.strip_prefix("!--") {
        return Some("<!---->".len() + comment.find("-->")?);
    }
    if ["!D", "!d", "?x"].iter().any(|start| inner.starts_with(start)) {
        return Some(3 + attributes(&inner[2..])?);
    }
    let (is_closing, named) = match inner.strip_prefix('/') {
        Some(named) if named.starts_with(|c: char| c.is_ascii_alphabetic()) => (true, named),
        _ if inner.starts_with(starts_name) => (false, inner),
        _ => return None,
    };
    let (name, rest) = named.split_at(named.find(|c| !is_in_name(c))?);
    let start = text.len() - rest.len();
    if rest.starts_with("/>") {
        return Some(start + 2);
    }
    if !rest.starts_with(|c| c == '>' || is_space(c)) {
        return None;
    }
    if name.eq_ignore_ascii_case("script") || name.eq_ignore_ascii_case("style") {
        *is_in_script = !is_closing;
    }
    Some(start + attributes(rest)?)
}

/// The rest of a tag, with its `>`.
fn attributes(text: &str) -> Option<usize> {
    let mut quote = None;
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => drop(chars.next()),
            (Some(_), _) => quote = quote.filter(|&quote| quote != c),
            (None, '>') => return Some(at + 1),
            (None, '\'' | '"') => quote = Some(c),
            _ if c.is_ascii_alphanumeric() || is_space(c) || "=-_#/:.&?%~".contains(c) => {}
            _ => break,
        }
    }
    None
}

pub(super) fn entity(text: &str) -> Option<usize> {
    let inner = text.strip_prefix('&')?;
    let (body, is_in_body): (_, fn(char) -> bool) = match inner.strip_prefix('#') {
        Some(number) => match number.strip_prefix(['x', 'X']) {
            Some(hex) => (hex, |c| c.is_ascii_hexdigit()),
            None => (number, |c| c.is_ascii_digit()),
        },
        None if inner.starts_with(starts_name) => (inner, is_in_name),
        None => return None,
    };
    let rest = body.trim_start_matches(is_in_body);
    (rest.len() < body.len() && rest.starts_with(';')).then(|| text.len() - rest.len() + 1)
}
