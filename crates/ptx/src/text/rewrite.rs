//! Changes to a module that leave the rest of its text, and so its line numbers, as they were.

use super::outline::variables;
use super::{ItemKind, edited, items};
use crate::lexer::{Lexeme, Token};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use warpbook_model::DeviceAddress;

type Edits = Vec<(Range<usize>, String)>;

struct Relocation {
    address: u64,
    constant: bool,
    has_initializer: bool,
}

/// Makes the code use each global variable at the address given for its symbol, and initializers point there.
///
/// Declarations stay, so that the driver still works out first values. Code keeps reading the module's own copy
/// of a constant, which is what makes constant memory fast.
pub fn relocate_variables(ptx: &str, addresses: &HashMap<&str, DeviceAddress>) -> String {
    let declarations = items(ptx).filter(|item| item.kind == ItemKind::Variable && item.is_definition());
    let relocations: HashMap<_, _> = (declarations.flat_map(|item| variables(&item)))
        .filter_map(|variable| {
            let (symbol, address) = addresses.get_key_value(variable.symbol.as_str())?;
            let (constant, has_initializer) = (variable.constant, variable.has_initializer);
            Some((*symbol, Relocation { address: address.0, constant, has_initializer }))
        })
        .collect();
    let mut edits = Edits::new();
    for item in items(ptx) {
        match item.kind {
            ItemKind::Variable => relocate_in_declaration(&item.head, &relocations, &mut edits),
            _ => relocate_in_code(&item.body, &relocations, &mut edits),
        }
    }
    edited(ptx, 0..ptx.len(), edits)
}

fn relocate_in_code(body: &[Lexeme<'_>], relocations: &HashMap<&str, Relocation>, edits: &mut Edits) {
    // PTX allows no number as a global address, so the function gets a register for each one that it needs.
    let mut registers = BTreeSet::new();
    for pair in body.windows(2).filter(|pair| matches!(pair[0].text, "[" | ",")) {
        let Some(&Relocation { address, constant: false, .. }) = relocations.get(pair[1].text) else {
            continue;
        };
        if pair[0].text == "[" {
            registers.insert(address);
            edits.push((pair[1].span(), format!("%variable_{address:x}_")));
        } else {
            edits.push((pair[1].span(), address.to_string()));
        }
    }
    for address in registers {
        let (start, register) = (body[0].span().end, format!("%variable_{address:x}_"));
        edits.push((start..start, format!(" .reg .b64 {register}; mov.u64 {register}, {address};")));
    }
}

fn relocate_in_declaration(head: &[Lexeme<'_>], relocations: &HashMap<&str, Relocation>, edits: &mut Edits) {
    let equals = head.iter().position(|lexeme| lexeme.text == "=").unwrap_or(head.len());
    for (index, lexeme) in head.iter().enumerate().filter(|(_, lexeme)| lexeme.is_name()) {
        let Some(Relocation { address, constant, has_initializer }) = relocations.get(lexeme.text) else {
            continue;
        };
        match (&head[..index], &head[index + 1..]) {
            ([.., generic, _], [close, ..])
                if index > equals && generic.text == "generic" && close.text == ")" =>
            {
                edits.push((generic.start..close.span().end, address.to_string()));
            }
            _ if *constant => {}
            _ if index > equals => edits.push((lexeme.span(), address.to_string())),
            // The module's own copy of an array of zeros is never read, and may be huge.
            (_, [open, length, ..]) if !has_initializer && open.text == "[" && length.text != "]" => {
                edits.push((length.span(), "1".into()));
            }
            _ => {}
        }
    }
}

/// Gives a file of the `.file` table another name, where `rename` has one for it. Names keep their C escapes.
pub fn rename_files<'n>(ptx: &str, rename: impl Fn(&str) -> Option<&'n str>) -> String {
    let files = items(ptx).filter(|item| item.kind == ItemKind::File).flat_map(|item| item.head);
    let edits = files.filter_map(|lexeme| match lexeme.token {
        Token::Text(path) => Some((lexeme.span(), format!("\"{}\"", rename(path)?))),
        _ => None,
    });
    edited(ptx, 0..ptx.len(), edits.collect())
}

/// The module with one variable left to start as zeros.
pub fn without_initializer(ptx: &str, symbol: &str) -> String {
    let edit = items(ptx).find(|item| item.name() == Some(symbol)).and_then(|item| {
        let equals = item.head.iter().position(|lexeme| lexeme.text == "=")?;
        Some((item.head[equals - 1].span().end..item.span.end, ";".into()))
    });
    edited(ptx, 0..ptx.len(), edit.into_iter().collect())
}
