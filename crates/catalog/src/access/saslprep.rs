//! SASLprep (RFC 4013) as PostgreSQL and libpq do it.
//!
//! Both look for prohibited characters before normalizing, and the RFC does so afterwards. So `🈚`,
//! which is newer than the RFC's tables but normalizes to an old character, stays as it is.

use stringprep::tables;
use unicode_normalization::UnicodeNormalization;

/// Returns the text that SCRAM hashes: the password itself, if it cannot be prepared.
pub fn saslprep(password: &str) -> String {
    let mapped: Vec<char> = (password.chars())
        .map(|character| if tables::non_ascii_space_character(character) { ' ' } else { character })
        .filter(|&character| !tables::commonly_mapped_to_nothing(character))
        .collect();
    if mapped.is_empty() || mapped.iter().copied().any(is_prohibited) || mixes_directions(&mapped) {
        return password.to_owned();
    }
    mapped.into_iter().nfkc().collect()
}

fn is_prohibited(character: char) -> bool {
    let tables = [
        tables::ascii_control_character,
        tables::non_ascii_control_character,
        tables::private_use,
        tables::non_character_code_point,
        tables::inappropriate_for_plain_text,
        tables::inappropriate_for_canonical_representation,
        tables::change_display_properties_or_deprecated,
        tables::tagging_character,
        tables::unassigned_code_point,
    ];
    tables.iter().any(|lists| lists(character))
}

/// Text with a right-to-left character must start and end with one, and have no left-to-right one.
fn mixes_directions(text: &[char]) -> bool {
    let is_right_to_left = |character: &char| tables::bidi_r_or_al(*character);
    text.iter().any(is_right_to_left)
        && (text.iter().copied().any(tables::bidi_l)
            || ![text.first(), text.last()].into_iter().flatten().all(is_right_to_left))
}
