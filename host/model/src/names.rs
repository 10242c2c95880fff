//! Finding a name the way a person means it.

/// Where `wanted` is among `names`: spelled exactly so, or else the only one that differs just
/// in letter case.
pub fn find<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    if let Some(exact) = names.clone().position(|name| name == wanted) {
        return Some(exact);
    }
    let wanted = wanted.to_lowercase();
    let mut alike = names.enumerate().filter(|(_, name)| name.to_lowercase() == wanted);
    alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
}

/// Help for a name that [`find`] did not find: the likely typo, or else the choices.
pub fn suggest<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    const MOST_LISTED: usize = 20;
    let wanted = wanted.to_lowercase();
    let nearest = names
        .clone()
        .map(|name| (strsim::jaro_winkler(&wanted, &name.to_lowercase()), name))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness > 0.8 => format!("did you mean `{name}`?"),
        Some(_) => {
            let listed: Vec<_> = names.take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
            format!("choose from {}", listed.join(", "))
        }
        None => "there are none to choose from".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_is_ignored_only_where_that_is_unambiguous() {
        let names = ["id", "Flag", "FLAG", "Näme"].into_iter();
        assert_eq!(find("FLAG", names.clone()), Some(2));
        assert_eq!(find("NÄME", names.clone()), Some(3));
        assert_eq!(find("flag", names), None);
    }
}
