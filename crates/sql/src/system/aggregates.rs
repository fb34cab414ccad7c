//! The system table that lists aggregates. Only a user's has functions to show.

use tarn_catalog::{Aggregate, AggregateMethod, Function, Oid, RoutineId};
use tarn_types::{Result, Type};

use super::operators::operator_with;
use super::{Routine, letter};
use crate::exec::Request;

system_table!(PG_AGGREGATE: Table pg_aggregate 2600, for listed in aggregates by aggfnoid: Object {
    aggfnoid: REGPROC = listed.0.oid,
    aggkind: CHAR = letter('n'),
    aggnumdirectargs: INT2 = 0,
    aggtransfn: REGPROC = function_with(listed.plain().map(|method| &method.transition)),
    aggfinalfn: REGPROC = function_with(listed.plain().and_then(|method| method.finish.as_ref())),
    aggcombinefn: REGPROC = function_with(listed.definition().and_then(|own| own.combine.as_ref())),
    aggserialfn: REGPROC = 0,
    aggdeserialfn: REGPROC = 0,
    aggmtransfn: REGPROC = function_with(listed.moving().map(|method| &method.transition)),
    aggminvtransfn: REGPROC = function_with(listed.definition().and_then(|own| own.inverse.as_ref())),
    aggmfinalfn: REGPROC = function_with(listed.moving().and_then(|method| method.finish.as_ref())),
    aggfinalextra: BOOL = listed.plain().is_some_and(|method| method.takes_extra),
    aggmfinalextra: BOOL = listed.moving().is_some_and(|method| method.takes_extra),
    aggfinalmodify: CHAR = letter(listed.plain().map_or('r', |method| method.modifies)),
    aggmfinalmodify: CHAR = letter(listed.moving().map_or('r', |method| method.modifies)),
    aggsortop: OID = listed.definition().and_then(|own| own.sort_operator.as_ref()).map_or(Oid(0), operator_with),
    aggtranstype: OID = listed.plain().map_or(listed.0.results[0].1, |method| method.state).oid(),
    aggtransspace: INT4 = listed.plain().map_or(0, |method| method.state_bytes),
    aggmtranstype: OID = listed.moving().map(|method| method.state).map_or(0, Type::oid),
    aggmtransspace: INT4 = listed.moving().map_or(0, |method| method.state_bytes),
    agginitval: TEXT = listed.plain().and_then(|method| method.initial.as_deref()),
    aggminitval: TEXT = listed.moving().and_then(|method| method.initial.as_deref()),
});

struct ListedAggregate(Function);

impl ListedAggregate {
    fn definition(&self) -> Option<&Aggregate> {
        self.0.aggregate.as_deref()
    }

    fn plain(&self) -> Option<&AggregateMethod> {
        Some(&self.definition()?.method)
    }

    fn moving(&self) -> Option<&AggregateMethod> {
        self.definition()?.moving.as_ref()
    }
}

fn aggregates(request: &Request) -> Result<Vec<ListedAggregate>> {
    let built_in = Routine::listed(request)?.into_iter().filter(|routine| routine.is_aggregate);
    let of_users = request.functions()?.into_iter().filter(Function::is_aggregate);
    Ok(built_in
        .map(|routine| routine.function.clone())
        .chain(of_users)
        .map(ListedAggregate)
        .collect())
}

/// Returns the OID of a function in `pg_proc`, or zero for none.
pub(super) fn function_with(id: Option<&RoutineId>) -> Oid {
    match id {
        None => Oid(0),
        Some(RoutineId::User(oid)) => *oid,
        Some(RoutineId::BuiltIn { name, parameters }) => {
            let mut all = Routine::built_in().iter().map(|routine| &routine.function);
            let found = all
                .find(|function| function.name == *name && function.parameter_types == *parameters);
            found.map_or(Oid(0), |function| function.oid)
        }
    }
}
