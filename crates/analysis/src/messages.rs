//! Parts of error messages: chains of causes, short lists of names, and spelling suggestions.

/// The most names in one file that get a suggestion, since each takes a pass over all known names.
pub const MAX_SUGGESTIONS: usize = 100;

/// An error and its causes on one line. Many libraries repeat their cause in their own text.
pub fn describe(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The first few names, and how many more there are.
pub fn listing(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let mut names = names.into_iter();
    let first = itertools::join(names.by_ref().take(5), ", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Returns ". Did you mean '…'?" with the known name that `typed` is near or is the last part of, or else an empty
/// string.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &str| match name.to_lowercase() {
        name if name.ends_with(&format!("/{typed}")) => 0,
        name => strsim::osa_distance(&name, &typed),
    };
    let nearest = known.into_iter().map(|name| (distance(name), name)).min();
    let near = nearest.filter(|&(distance, _)| distance <= typed.chars().count() / 3);
    near.map(|(_, name)| format!(". Did you mean '{name}'?")).unwrap_or_default()
}
