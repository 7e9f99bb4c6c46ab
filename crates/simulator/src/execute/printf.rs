//! Device `printf`, whose formats the host's C library carries out, as it does for a GPU.

use super::{Running, Step};
use std::ffi::CString;
use warpbook_model::finding::FormatProblem;

/// Bounds what one conversion can print.
const MAX_WIDTH: i64 = 1 << 16;
/// CUDA's limit on the arguments of one call.
const MAX_ARGUMENTS: u64 = 32;

enum Argument {
    Int(i32),
    Long(u64),
    Double(f64),
    Text(CString),
}

/// `spec` is a single conversion, with no `*`, that takes an argument of this kind.
fn convert(spec: Vec<u8>, argument: &Argument, out: &mut Vec<u8>) {
    let Ok(spec) = CString::new(spec) else { return };
    let write = |buffer: &mut [u8]| {
        let (to, room, spec) = (buffer.as_mut_ptr().cast(), buffer.len(), spec.as_ptr());
        // SAFETY: the buffer has `room` bytes, and the format takes exactly the one argument that is passed.
        let length = unsafe {
            match argument {
                Argument::Int(value) => libc::snprintf(to, room, spec, *value),
                Argument::Long(value) => libc::snprintf(to, room, spec, *value),
                Argument::Double(value) => libc::snprintf(to, room, spec, *value),
                Argument::Text(text) => libc::snprintf(to, room, spec, text.as_ptr()),
            }
        };
        length.max(0) as usize
    };
    let (start, length) = (out.len(), write(&mut []));
    out.resize(start + length + 1, 0);
    write(&mut out[start..]);
    out.pop();
}

/// The arguments of one call, each aligned to its size.
struct Arguments {
    lane: usize,
    next: u64,
    count: u64,
}

impl Running<'_, '_, '_, '_> {
    fn next_argument(&mut self, arguments: &mut Arguments, bytes: u32) -> Step<u64> {
        let address = arguments.next.wrapping_add(u64::from(bytes) - 1) & !(u64::from(bytes) - 1);
        (arguments.next, arguments.count) = (address.wrapping_add(bytes.into()), arguments.count + 1);
        // A format that asks for more than it was given prints garbage on a GPU too.
        Ok(self
            .peek(arguments.lane, address, bytes)?
            .unwrap_or(u64::from_ne_bytes([crate::memory::GARBAGE; 8])))
    }

    /// Reads a width or a precision from the front of `rest`.
    fn size_field(&mut self, rest: &mut &[u8], arguments: &mut Arguments) -> Step<Option<i64>> {
        if let [b'*', after @ ..] = *rest {
            *rest = after;
            return Ok(Some(
                i64::from(self.next_argument(arguments, 4)? as i32).clamp(-MAX_WIDTH, MAX_WIDTH),
            ));
        }
        let digits;
        (digits, *rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        Ok((!digits.is_empty())
            .then(|| digits.iter().fold(0, |n, digit| MAX_WIDTH.min(10 * n + i64::from(digit - b'0')))))
    }

    /// Carries out the conversion at the front of `rest`, which follows a `%`. Returns what is left, or `None` if
    /// it is not one that a GPU knows.
    fn conversion<'t>(
        &mut self,
        rest: &'t [u8],
        arguments: &mut Arguments,
        out: &mut Vec<u8>,
    ) -> Step<Option<&'t [u8]>> {
        let (flags, mut rest) = rest.split_at(rest.iter().take_while(|byte| b"-+ #0".contains(byte)).count());
        let mut spec = [b"%", flags].concat();
        spec.extend(
            self.size_field(&mut rest, arguments)?
                .filter(|&width| width != 0)
                .map(|width| width.to_string())
                .unwrap_or_default()
                .bytes(),
        );
        let mut precision = None;
        if let [b'.', after @ ..] = rest {
            rest = after;
            precision = usize::try_from(self.size_field(&mut rest, arguments)?.unwrap_or(0)).ok();
            spec.extend(precision.map(|precision| format!(".{precision}")).unwrap_or_default().bytes());
        }
        let (length, rest) = rest.split_at(rest.iter().take_while(|byte| b"hl".contains(byte)).count());
        let Some((&letter, rest)) = rest.split_first() else { return Ok(None) };
        let problem = match (letter, rest.first()) {
            (b'z' | b'j' | b't' | b'L', Some(&next)) if b"diuoxXefgEFG".contains(&next) => {
                Some(FormatProblem::Modifier(letter.into(), next.into()))
            }
            _ => (arguments.count >= MAX_ARGUMENTS).then_some(FormatProblem::TooManyArguments),
        };
        if let Some(problem) = problem {
            self.report_bad_format(arguments.lane, problem);
            return Ok(None);
        }
        let argument = match (letter, length) {
            (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', b"" | b"h" | b"hh") | (b'c', b"") => {
                spec.extend(length);
                Argument::Int(self.next_argument(arguments, 4)? as i32)
            }
            (b'd' | b'i' | b'u' | b'o' | b'x' | b'X', b"l" | b"ll") | (b'p', b"") => {
                spec.extend(length);
                Argument::Long(self.next_argument(arguments, 8)?)
            }
            (b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'a' | b'A', b"" | b"l") => {
                Argument::Double(f64::from_bits(self.next_argument(arguments, 8)?))
            }
            (b's', b"") => {
                let text = match self.next_argument(arguments, 8)? {
                    0 => b"(null)".to_vec(),
                    address => self.read_text(arguments.lane, address, precision.unwrap_or(usize::MAX))?,
                };
                Argument::Text(CString::new(text).unwrap_or_default())
            }
            _ => return Ok(None),
        };
        spec.push(letter);
        convert(spec, &argument, out);
        Ok(Some(rest))
    }

    /// Returns how many arguments it took.
    pub(super) fn printf(&mut self, lane: usize, format: u64, arguments: u64) -> Step<u64> {
        if format == 0 {
            return Ok(u64::MAX);
        }
        let format = self.read_text(lane, format, usize::MAX)?;
        let (mut rest, mut out, mut arguments) =
            (&format[..], Vec::new(), Arguments { lane, next: arguments, count: 0 });
        while let Some((&byte, after)) = rest.split_first() {
            let converted = match (byte, after) {
                (b'%', [b'%', after @ ..]) => {
                    out.push(b'%');
                    Some(after)
                }
                (b'%', _) => self.conversion(after, &mut arguments, &mut out)?,
                _ => None,
            };
            out.extend(converted.is_none().then_some(byte));
            rest = converted.unwrap_or(after);
        }
        self.executor.launch.print(&out);
        Ok(arguments.count)
    }
}
