//! Works out an expression, with C's conversions.

use super::{Expression, Node, Result};
use crate::stacks::{Missing, Place};
use crate::value::Number;
use warpbook_model::{DataType, Scalar};

#[derive(Clone, Debug)]
pub struct Value {
    pub place: Place,
    pub data_type: DataType,
}

/// What names mean, and what memory holds.
pub trait Scope {
    fn look_up(&self, name: &str) -> Option<Value>;
    fn read(&self, place: Place, bytes: u64) -> std::result::Result<u128, Missing>;
}

/// Why an expression has no value.
pub struct Failure {
    pub message: String,
    /// Whether it only needs a value that this thread has yet to set.
    pub is_unset: bool,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, is_unset: false }
    }
}

type Evaluated<T> = std::result::Result<T, Failure>;

impl Value {
    fn of(number: Number, data_type: DataType) -> Self {
        let bits = match (number, &data_type) {
            (_, DataType::Scalar(Scalar::Bool)) => (number.to_f64() != 0.0).into(),
            (_, DataType::Scalar(Scalar::F32)) => (number.to_f64() as f32).to_bits().into(),
            (_, DataType::Scalar(Scalar::F64)) => number.to_f64().to_bits().into(),
            (Number::Integer(integer), _) => integer as u128,
            (Number::Float(float), _) => float as i128 as u128,
        };
        Self { place: Place::Held(bits), data_type }
    }

    fn truth(is_true: bool) -> Self {
        Self { place: Place::Held(is_true.into()), data_type: DataType::Scalar(Scalar::Bool) }
    }

    /// The type that it points to, or is an array of.
    pub fn target(&self) -> Option<&DataType> {
        match &self.data_type {
            DataType::Pointer { to: target, .. } | DataType::Array { of: target, .. } => Some(target),
            _ => None,
        }
    }

    /// An array stands for its address.
    pub fn number(&self, scope: &dyn Scope) -> Evaluated<Number> {
        let bits = match (&self.data_type, self.place) {
            (DataType::Array { .. }, Place::Memory(address)) => return Ok(Number::Integer(address.into())),
            (DataType::Scalar(_) | DataType::Pointer { .. }, place) => {
                scope.read(place, self.data_type.size())
            }
            (other, _) => return Err(format!("a `{other}` is not a number").into()),
        };
        bits.map(|bits| Number::of(bits, &self.data_type)).map_err(|missing| Failure {
            is_unset: missing == Missing::Unset,
            message: match missing {
                Missing::Unset => "it uses a value that is unset".into(),
                Missing::Unknown => "it uses a variable whose place the compiler does not give".into(),
                Missing::InvalidAddress => "it reads outside every array".into(),
            },
        })
    }

    pub fn dereferenced(&self, scope: &dyn Scope) -> Evaluated<Self> {
        match (self.target(), self.number(scope)?) {
            (Some(target), Number::Integer(address)) => {
                Ok(Self { place: Place::Memory(address as u64), data_type: target.clone() })
            }
            _ => Err(format!("a `{}` is neither a pointer nor an array", self.data_type).into()),
        }
    }

    /// The type that arithmetic on it is done in. A pointer compares as its address.
    fn promoted(&self) -> Scalar {
        match self.data_type {
            DataType::Scalar(Scalar::F16 | Scalar::Bf16) => Scalar::F32,
            DataType::Scalar(scalar) if scalar.size() < 4 => Scalar::I32,
            DataType::Scalar(scalar) => scalar,
            _ => Scalar::U64,
        }
    }

    fn converted(&self, to: Scalar, scope: &dyn Scope) -> Evaluated<Number> {
        Self::of(self.number(scope)?, DataType::Scalar(to)).number(scope)
    }
}

impl Expression {
    pub(crate) fn evaluate(&self, scope: &dyn Scope) -> Result<Value> {
        evaluate(&self.0, scope).map_err(|failure| failure.message)
    }

    /// A condition on a value that is unset does not hold.
    pub(crate) fn holds(&self, scope: &dyn Scope) -> Result<bool> {
        is_true(&self.0, scope)
            .or_else(|failure| if failure.is_unset { Ok(false) } else { Err(failure.message) })
    }
}

fn is_true(node: &Node, scope: &dyn Scope) -> Evaluated<bool> {
    Ok(evaluate(node, scope)?.number(scope)?.to_f64() != 0.0)
}

fn evaluate(node: &Node, scope: &dyn Scope) -> Evaluated<Value> {
    Ok(match node {
        Node::Literal(bits, data_type) => Value { place: Place::Held(*bits), data_type: data_type.clone() },
        Node::Name(name) => scope.look_up(name).ok_or_else(|| {
            let is_upper = !name.contains(char::is_lowercase);
            format!(
                "there is no `{name}` in scope{}",
                if is_upper { ". The debugger knows no macros" } else { "" }
            )
        })?,
        Node::Member(of, name) => {
            let mut whole = evaluate(of, scope)?;
            if matches!(whole.data_type, DataType::Pointer { .. }) {
                whole = whole.dereferenced(scope)?;
            }
            let fields =
                if let DataType::Struct { fields, .. } = &whole.data_type { &fields[..] } else { &[] };
            let field = fields.iter().find(|field| field.name == *name);
            let field = field.ok_or_else(|| format!("a `{}` has no field `{name}`", whole.data_type))?;
            Value { place: whole.place.plus(field.offset), data_type: field.data_type.clone() }
        }
        Node::Cast(to, inner) => Value::of(evaluate(inner, scope)?.number(scope)?, to.clone()),
        Node::Unary("!", inner) => Value::truth(!is_true(inner, scope)?),
        Node::Unary(operator, inner) => unary(operator, evaluate(inner, scope)?, scope)?,
        Node::Binary("&&", both) => Value::truth(is_true(&both[0], scope)? && is_true(&both[1], scope)?),
        Node::Binary("||", both) => Value::truth(is_true(&both[0], scope)? || is_true(&both[1], scope)?),
        Node::Binary(operator, both) => {
            binary(operator, evaluate(&both[0], scope)?, evaluate(&both[1], scope)?, scope)?
        }
        Node::Choice(parts) => evaluate(&parts[if is_true(&parts[0], scope)? { 1 } else { 2 }], scope)?,
    })
}

fn pointer(address: i128, to: &DataType) -> Value {
    Value::of(Number::Integer(address), DataType::Pointer { to: to.clone().into(), constant: false })
}

fn unary(operator: &str, value: Value, scope: &dyn Scope) -> Evaluated<Value> {
    match (operator, value.place) {
        ("*", _) => return value.dereferenced(scope),
        ("&", Place::Memory(address)) => return Ok(pointer(address.into(), &value.data_type)),
        ("&", _) => return Err(String::from("that value is in a register, and has no address").into()),
        _ => {}
    }
    let result = match (operator, value.number(scope)?) {
        ("-", Number::Integer(integer)) => Number::Integer(integer.wrapping_neg()),
        ("-", Number::Float(float)) => Number::Float(-float),
        ("~", Number::Integer(integer)) => Number::Integer(!integer),
        ("~", _) => return Err(String::from("`~` needs an integer").into()),
        (_, number) => number,
    };
    Ok(Value::of(result, DataType::Scalar(value.promoted())))
}

fn binary(operator: &str, left: Value, right: Value, scope: &dyn Scope) -> Evaluated<Value> {
    let size = |target: &DataType| i128::from(target.size().max(1));
    match (operator, left.target(), right.target(), left.number(scope)?, right.number(scope)?) {
        ("+", None, Some(_), ..) => return binary(operator, right, left, scope),
        ("+" | "-", Some(to), None, Number::Integer(address), Number::Integer(count)) => {
            let bytes = count.wrapping_mul(size(to));
            return Ok(pointer(
                if operator == "+" { address.wrapping_add(bytes) } else { address.wrapping_sub(bytes) },
                to,
            ));
        }
        ("-", Some(to), Some(_), Number::Integer(end), Number::Integer(start)) => {
            return Ok(Value::of(Number::Integer((end - start) / size(to)), DataType::Scalar(Scalar::I64)));
        }
        _ => {}
    }
    let common = match operator {
        "<<" | ">>" => left.promoted(),
        _ => std::cmp::max_by_key(left.promoted(), right.promoted(), |it| {
            (it.is_float(), it.size(), !it.is_signed_integer())
        }),
    };
    let (a, b) = (left.converted(common, scope)?, right.converted(common, scope)?);
    let order = match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => Some(a.cmp(&b)),
        _ => a.to_f64().partial_cmp(&b.to_f64()),
    };
    let result = match (operator, a, b) {
        ("!=", ..) => return Ok(Value::truth(order.is_none_or(|order| order.is_ne()))),
        ("==" | "<" | ">" | "<=" | ">=", ..) => {
            let sign = order.map(|order| {
                if order.is_eq() {
                    '='
                } else if order.is_lt() {
                    '<'
                } else {
                    '>'
                }
            });
            return Ok(Value::truth(sign.is_some_and(|sign| operator.contains(sign))));
        }
        ("/" | "%", _, Number::Integer(0)) => return Err(String::from("it divides by zero").into()),
        (_, Number::Integer(a), Number::Integer(b)) => Number::Integer(match operator {
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => a.wrapping_div(b),
            "%" => a.wrapping_rem(b),
            "&" => a & b,
            "|" => a | b,
            "^" => a ^ b,
            "<<" => a << b.clamp(0, 127),
            _ => a >> b.clamp(0, 127),
        }),
        ("+", ..) => Number::Float(a.to_f64() + b.to_f64()),
        ("-", ..) => Number::Float(a.to_f64() - b.to_f64()),
        ("*", ..) => Number::Float(a.to_f64() * b.to_f64()),
        ("/", ..) => Number::Float(a.to_f64() / b.to_f64()),
        _ => return Err(format!("`{operator}` needs integers").into()),
    };
    Ok(Value::of(result, DataType::Scalar(common)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `n` is the `unsigned` 3, and `later` is unset.
    struct Example;

    impl Scope for Example {
        fn look_up(&self, name: &str) -> Option<Value> {
            let place =
                [("n", Place::Held(3)), ("later", Place::Unset)].into_iter().find(|it| it.0 == name)?.1;
            Some(Value { place, data_type: DataType::Scalar(Scalar::U32) })
        }

        fn read(&self, place: Place, _bytes: u64) -> std::result::Result<u128, Missing> {
            if let Place::Held(bits) = place { Ok(bits) } else { Err(Missing::Unset) }
        }
    }

    fn result(text: &str) -> String {
        match Expression::parse(text).and_then(|expression| expression.evaluate(&Example)) {
            Ok(Value { place: Place::Held(bits), data_type }) => crate::value::text(bits, &data_type),
            other => other.unwrap_err(),
        }
    }

    #[test]
    fn arithmetic_is_that_of_c() {
        for (text, wanted) in [
            ("1 + 2 * 3 << 1", "14"),
            ("-7 / 2 + -7 % 2", "-4"),
            ("n - 4", "4294967295"),
            ("-1 < n", "false"),
            ("(int)n - 4", "-1"),
            ("n / 2.0f + 1e-1", "1.6"),
            ("0x10 | 0b11 & ~1", "18"),
            ("n >= 3 && n != 4 ? 010 : later", "8"),
            ("0 && later", "false"),
            ("(unsigned char)300", "44"),
            ("1ull << 40", "1099511627776"),
        ] {
            assert_eq!(result(text), wanted, "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, wanted) in [
            ("n = 3", "write `==`"),
            ("max(n, 1)", "cannot call"),
            ("n / 0", "divides by zero"),
            ("TILE", "no macros"),
            ("later + 1", "unset"),
            ("(n", "expected `)`"),
            ("n[0]", "neither a pointer nor an array"),
            ("1.5 % 2", "needs integers"),
            (&"(".repeat(5000), "too long"),
        ] {
            assert!(result(text).contains(wanted), "{text}: {}", result(text));
        }
    }
}
