//! Choosing among overloads, and one type for several expressions.
//!
//! The steps are those of the chapter "Type Conversion" in PostgreSQL's manual.

use crate::bail;
use crate::cast::{Cast, Coercion};
use crate::error::Result;
use crate::ty::Type;

#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    pub arguments: &'a [Type],
    /// Whether the last argument repeats, once or more.
    pub variadic: bool,
    pub returns: Type,
}

/// The chosen candidate, with actual types in place of its polymorphic ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub index: usize,
    pub arguments: Vec<Type>,
    pub returns: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    NoMatch,
    Ambiguous,
    /// Only arguments of unknown type stand for a polymorphic one.
    Untyped,
}

impl Signature<'_> {
    fn takes(&self, count: usize) -> bool {
        let declared = self.arguments.len();
        count == declared || (self.variadic && declared > 0 && count > declared)
    }

    fn parameter(&self, position: usize) -> Type {
        self.arguments[position.min(self.arguments.len() - 1)]
    }
}

fn coerces(from: Type, to: Type) -> bool {
    from == to || Cast::find(from, to, Coercion::Implicit).is_some()
}

/// The type of a UNION, CASE, VALUES, ARRAY or COALESCE whose parts have these types.
pub fn common_type(construct: &str, types: impl IntoIterator<Item = Type>) -> Result<Type> {
    let mut known = types.into_iter().filter(|&ty| ty != Type::UNKNOWN);
    let mut common = known.next().unwrap_or(Type::TEXT);
    for ty in known {
        if ty.category() != common.category() {
            bail!(DATATYPE_MISMATCH, "{construct} types {common} and {ty} cannot be matched");
        }
        if ty != common && !common.is_preferred() && coerces(common, ty) && !coerces(ty, common) {
            common = ty;
        }
    }
    Ok(common)
}

/// Chooses an overload of a function. If several candidates have the same arguments, the first
/// wins.
pub fn resolve_function(
    candidates: &[Signature],
    arguments: &[Type],
) -> Result<Resolved, Unresolved> {
    if let Some(exact) = exact_match(candidates, arguments) {
        return Ok(exact);
    }
    let index = best_match(candidates, arguments)?;
    let signature = &candidates[index];
    let bindings = Bindings::of(signature, arguments).ok_or(Unresolved::NoMatch)?;
    let actual = |(position, &argument)| match signature.parameter(position) {
        Type::ANY if argument == Type::UNKNOWN => Ok(Type::TEXT),
        Type::ANY => Ok(argument),
        parameter => bindings.substitute(parameter),
    };
    let arguments = arguments.iter().enumerate().map(actual).collect::<Result<_, _>>()?;
    Ok(Resolved { index, arguments, returns: bindings.substitute(signature.returns)? })
}

/// As for a function, except that a lone unknown operand first tries the type of the other.
pub fn resolve_operator(
    candidates: &[Signature],
    arguments: &[Type],
) -> Result<Resolved, Unresolved> {
    if let [Type::UNKNOWN, known] | [known, Type::UNKNOWN] = *arguments
        && let Some(exact) = exact_match(candidates, &[known, known])
    {
        return Ok(exact);
    }
    resolve_function(candidates, arguments)
}

fn exact_match(candidates: &[Signature], arguments: &[Type]) -> Option<Resolved> {
    let index = candidates.iter().position(|candidate| candidate.arguments == arguments)?;
    Some(Resolved { index, arguments: arguments.to_vec(), returns: candidates[index].returns })
}

fn best_match(candidates: &[Signature], arguments: &[Type]) -> Result<usize, Unresolved> {
    let mut left: Vec<usize> = Vec::new();
    for (index, candidate) in candidates.iter().enumerate() {
        if Bindings::of(candidate, arguments).is_some()
            && !left.iter().any(|&earlier| candidates[earlier].arguments == candidate.arguments)
        {
            left.push(index);
        }
    }
    let (unknown, known): (Vec<usize>, Vec<usize>) =
        (0..arguments.len()).partition(|&position| arguments[position] == Type::UNKNOWN);

    // Keep the candidates with the most exact matches, and of these the ones with the most
    // preferred types.
    let mut keep_best = |matches: fn(Type, Type) -> bool| {
        let score = |index: usize| {
            known.iter().filter(|&&p| matches(arguments[p], candidates[index].parameter(p))).count()
        };
        let best = left.iter().map(|&index| score(index)).max();
        left.retain(|&index| Some(score(index)) == best);
    };
    keep_best(|argument, parameter| argument == parameter);
    keep_best(|argument, parameter| {
        argument == parameter
            || (parameter.is_preferred() && parameter.category() == argument.category())
    });
    if left.is_empty() {
        return Err(Unresolved::NoMatch);
    }

    // Guess a category for each unknown argument, and keep the candidates that fit every guess.
    let guesses: Option<Vec<_>> = unknown
        .iter()
        .map(|&p| guess_category(left.iter().map(|&index| candidates[index].parameter(p))))
        .collect();
    if let Some(guesses) = guesses {
        let fits = |&index: &usize| {
            unknown.iter().zip(&guesses).all(|(&position, &(category, is_preferred))| {
                let parameter = candidates[index].parameter(position);
                parameter.category() == category && parameter.is_preferred() == is_preferred
            })
        };
        if left.iter().any(fits) {
            left.retain(fits);
        }
    }

    // As a last resort, if the known arguments have one type, suppose that the others have it too.
    if left.len() > 1
        && let Some(&first) = known.first()
        && known.iter().all(|&position| arguments[position] == arguments[first])
    {
        let supposed = vec![arguments[first]; arguments.len()];
        left.retain(|&index| Bindings::of(&candidates[index], &supposed).is_some());
    }
    match left[..] {
        [index] => Ok(index),
        _ => Err(Unresolved::Ambiguous),
    }
}

/// Picks the string category if it is on offer, and otherwise the only category. Also returns
/// whether that category's preferred type is on offer.
fn guess_category(mut offered: impl Iterator<Item = Type> + Clone) -> Option<(char, bool)> {
    let mut categories = offered.clone().map(Type::category);
    let category = if categories.clone().any(|category| category == 'S') {
        'S'
    } else {
        categories.next().filter(|&first| categories.all(|category| category == first))?
    };
    Some((category, offered.any(|ty| ty.category() == category && ty.is_preferred())))
}

/// What the polymorphic types of a signature stand for in one call.
#[derive(Default)]
struct Bindings {
    element: Option<Type>,
    array: Option<Type>,
    range: Option<Type>,
    compatible: Option<Type>,
    compatible_range: Option<Type>,
}

impl Bindings {
    /// Returns `None` if the signature cannot take these arguments.
    fn of(signature: &Signature, arguments: &[Type]) -> Option<Bindings> {
        if !signature.takes(arguments.len()) {
            return None;
        }
        let agrees = |bound: &mut Option<Type>, ty| bound.get_or_insert(ty).is_version_of(ty);
        let mut bindings = Bindings::default();
        let mut compatible = Vec::new();
        for (position, &argument) in arguments.iter().enumerate() {
            let fits = match signature.parameter(position) {
                _ if argument == Type::UNKNOWN => true,
                Type::ANY => true,
                Type::ANYELEMENT => agrees(&mut bindings.element, argument),
                Type::ANYNONARRAY => {
                    argument.element().is_none() && agrees(&mut bindings.element, argument)
                }
                Type::ANYENUM => {
                    argument.category() == 'E' && agrees(&mut bindings.element, argument)
                }
                Type::ANYARRAY => {
                    agrees(&mut bindings.array, argument)
                        && agrees(&mut bindings.element, argument.element()?)
                }
                parameter @ (Type::ANYRANGE | Type::ANYMULTIRANGE) => {
                    let family = argument.range_family()?;
                    argument.is_range() == (parameter == Type::ANYRANGE)
                        && agrees(&mut bindings.range, family.range)
                        && agrees(&mut bindings.element, family.subtype)
                }
                Type::ANYCOMPATIBLE | Type::ANYCOMPATIBLENONARRAY => {
                    compatible.push(argument);
                    true
                }
                parameter @ (Type::ANYCOMPATIBLERANGE | Type::ANYCOMPATIBLEMULTIRANGE) => {
                    let family = argument.range_family()?;
                    compatible.push(family.subtype);
                    argument.is_range() == (parameter == Type::ANYCOMPATIBLERANGE)
                        && agrees(&mut bindings.compatible_range, family.range)
                }
                Type::ANYCOMPATIBLEARRAY => {
                    compatible.push(argument.element()?);
                    true
                }
                parameter => coerces(argument, parameter),
            };
            if !fits {
                return None;
            }
        }
        if bindings.element.is_none() && signature.arguments.contains(&Type::ANYENUM) {
            return None;
        }

        let common = common_type("argument", compatible.iter().copied()).ok()?;
        let range = bindings.compatible_range.and_then(Type::range_family);
        if range.is_some_and(|family| family.subtype != common)
            || (common.element().is_some()
                && signature.arguments.contains(&Type::ANYCOMPATIBLENONARRAY))
        {
            return None;
        }
        bindings.compatible = Some(common);
        compatible.iter().all(|&ty| coerces(ty, common)).then_some(bindings)
    }

    fn substitute(&self, ty: Type) -> Result<Type, Unresolved> {
        let element = self.element.ok_or(Unresolved::Untyped);
        let family =
            |range: Option<Type>| range.and_then(Type::range_family).ok_or(Unresolved::Untyped);
        match ty {
            Type::ANYELEMENT | Type::ANYENUM | Type::ANYNONARRAY => element,
            Type::ANYARRAY => self.array.or(element?.array()).ok_or(Unresolved::NoMatch),
            Type::ANYRANGE => Ok(family(self.range)?.range),
            Type::ANYMULTIRANGE => Ok(family(self.range)?.multirange),
            Type::ANYCOMPATIBLE | Type::ANYCOMPATIBLENONARRAY => {
                self.compatible.ok_or(Unresolved::NoMatch)
            }
            Type::ANYCOMPATIBLERANGE => Ok(family(self.compatible_range)?.range),
            Type::ANYCOMPATIBLEMULTIRANGE => Ok(family(self.compatible_range)?.multirange),
            Type::ANYCOMPATIBLEARRAY => {
                self.compatible.and_then(Type::array).ok_or(Unresolved::NoMatch)
            }
            _ => Ok(ty),
        }
    }
}
