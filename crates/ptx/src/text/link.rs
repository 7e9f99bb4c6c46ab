//! Joins the PTX of relocatable units into one module, since the simulator loads only whole modules.

use super::{Item, ItemKind, edited, items};
use std::collections::HashSet;

/// Each unit's `.file` numbers are moved into a range of this length.
const FILES_PER_UNIT: usize = 10_000;

/// The first unit stays as it is, and alone keeps its debug sections. The others keep their line tables.
pub fn link(units: &[&str]) -> String {
    let definitions = |unit| items(unit).filter(Item::is_definition);
    let visible = units.iter().flat_map(|unit| definitions(unit)).filter(Item::is_visible);
    let offered: HashSet<_> = visible.filter_map(|item| item.name()).collect();
    let (mut code, mut sections) = (String::new(), String::new());
    let (mut defined, mut declared_variables) = (HashSet::new(), HashSet::new());
    for (index, unit) in units.iter().enumerate() {
        let private = definitions(unit).filter(|item| !item.is_visible()).filter_map(|item| item.name());
        let clashing: HashSet<_> = private.filter(|name| defined.contains(name)).collect();
        for item in items(unit) {
            let is_wanted = match item.name() {
                Some(name) if clashing.contains(name) => true,
                Some(name) if item.is_definition() => defined.insert(name),
                Some(name) if item.kind == ItemKind::Variable => {
                    !offered.contains(name) && declared_variables.insert(name)
                }
                Some(name) => !defined.contains(name),
                None => index == 0 || matches!(item.kind, ItemKind::File | ItemKind::Alias),
            };
            if is_wanted {
                let part = if item.kind == ItemKind::Section { &mut sections } else { &mut code };
                part.extend([&renamed(unit, &item, index, &clashing), "\n"]);
            }
        }
    }
    code + &sections
}

/// The item's text, with file numbers and private names that no earlier unit has.
fn renamed(ptx: &str, item: &Item<'_>, unit: usize, clashing: &HashSet<&str>) -> String {
    let edits = item.head.windows(2).chain(item.body.windows(2)).filter_map(|pair| {
        let replacement = match pair[0].text {
            ".file" | ".loc" | "inlined_at" if let Some(file) = pair[1].number::<usize>() => {
                file.saturating_add(unit * FILES_PER_UNIT).to_string()
            }
            _ => format!("{}${unit}", clashing.get(pair[1].text)?),
        };
        Some((pair[1].span(), replacement))
    });
    edited(ptx, item.span.clone(), edits.collect())
}
