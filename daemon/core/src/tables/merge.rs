//! Reading two layers of a table as one.

use std::cmp::Ordering;

use super::span::Order;
use super::table::Rows;

/// Merges two ordered scans. Where both have a key, `upper` hides `lower`.
pub(crate) fn merge<'a, R: 'a>(
    upper: Rows<'a, R>,
    lower: Rows<'a, R>,
    order: Order,
) -> Rows<'a, R> {
    let (mut upper, mut lower) = (upper.peekable(), lower.peekable());
    Box::new(std::iter::from_fn(move || {
        let side = match (upper.peek(), lower.peek()) {
            (Some(Ok((a, _))), Some(Ok((b, _)))) if order == Order::Ascending => a.cmp(b),
            (Some(Ok((a, _))), Some(Ok((b, _)))) => b.cmp(a),
            (None, _) | (_, Some(Err(_))) => Ordering::Greater,
            _ => Ordering::Less,
        };
        if side == Ordering::Equal {
            lower.next();
        }
        if side == Ordering::Greater { lower.next() } else { upper.next() }
    }))
}
