//! The OVER clause of a call.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use levee_error::{Result, error, refuse};
use levee_query::Planned;
use levee_query::functions::Exclusion;
use levee_schema::{DataType, same_name};
use levee_sql::EXCLUSION_MARK;
use levee_sql::tree::{self, Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};

use crate::binder::Binder;
use crate::scope::Window;
use crate::typed::{Ordered, Typed};
use crate::types::Use;

/// A window with what it takes from the one that it names. That gives the partitions, and the order if it has one.
fn refined(own: &WindowSpec, named: &[(String, WindowSpec)]) -> Result<WindowSpec> {
    let WindowSpec { window_name, partition_by, order_by, window_frame } = own;
    let Some(name) = window_name else { return Ok(own.clone()) };
    let base = named_window(name, named)?;
    if partition_by.iter().any(|key| exclusion(key).is_none())
        || !order_by.is_empty() && !base.order_by.is_empty()
        || base.window_frame.is_some()
    {
        refuse!(InvalidQuery, "A window that refines `{name}` cannot change its partitions, its order or its frame.");
    }
    let (partition_by, order_by) =
        ([partition_by, &base.partition_by[..]].concat(), [&base.order_by[..], order_by].concat());
    Ok(WindowSpec { partition_by, order_by, window_frame: window_frame.clone(), ..base })
}

/// The words after EXCLUDE, which the parser passes as a key of PARTITION BY.
fn exclusion(key: &tree::Expr) -> Option<&str> {
    if let tree::Expr::Identifier(name) = key { name.value.strip_prefix(EXCLUSION_MARK) } else { None }
}

fn named_window(name: &Ident, named: &[(String, WindowSpec)]) -> Result<WindowSpec> {
    let found = named.iter().find(|(known, _)| same_name(known, &name.value));
    found.map(|(_, window)| window.clone()).ok_or_else(|| error!(InvalidQuery, "There is no window `{}`.", name.value))
}

impl Binder<'_> {
    /// Puts the windows of a WINDOW clause in sight.
    pub(crate) fn name_windows(&mut self, clause: &[NamedWindowDefinition]) -> Result<()> {
        let named = &mut self.scope()?.named_windows;
        for NamedWindowDefinition(name, window) in clause {
            if named_window(name, named).is_ok() {
                refuse!(InvalidQuery, "The window `{}` is defined twice.", name.value);
            }
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => named_window(other, named)?,
                NamedWindowExpr::WindowSpec(own) => refined(own, named)?,
            };
            named.push((name.value.clone(), window));
        }
        Ok(())
    }

    pub(super) fn window(&mut self, written: &WindowType) -> Result<Window> {
        let WindowSpec { window_name: _, partition_by, order_by, window_frame } = match written {
            WindowType::NamedWindow(name) => named_window(name, &self.scope()?.named_windows)?,
            WindowType::WindowSpec(own) => refined(own, &self.scope()?.named_windows)?,
        };
        let mut partition = Vec::new();
        for value in self.expressions(partition_by.iter().filter(|key| exclusion(key).is_none()))? {
            partition.extend(Some(self.key(value, Use::Equality)?.expr).filter(|key| key.as_literal().is_none()));
        }
        let mut order = self.order_keys(&order_by, Self::expression)?;
        let frame = match &window_frame {
            Some(frame) => self.frame(frame, &mut order)?,
            None => WindowFrame::new((!order.is_empty()).then_some(false)),
        };
        let mut order = self.sort_keys(&order)?;
        if frame.units == WindowFrameUnits::Range {
            frame.regularize_order_bys(&mut order).classified()?;
        }
        let exclusion = match partition_by.iter().find_map(exclusion) {
            Some("CURRENT ROW") => Some(Exclusion::Row),
            Some("GROUP") => Some(Exclusion::Group),
            Some("TIES") => Some(Exclusion::Ties),
            _ => None,
        };
        Ok(Window { partition, order, frame, exclusion })
    }

    fn frame(&mut self, written: &tree::WindowFrame, order: &mut [Ordered]) -> Result<WindowFrame> {
        use tree::WindowFrameBound::{CurrentRow, Following, Preceding};
        let tree::WindowFrame { units, start_bound, end_bound } = written;
        let units = match units {
            tree::WindowFrameUnits::Rows => WindowFrameUnits::Rows,
            tree::WindowFrameUnits::Range => WindowFrameUnits::Range,
            tree::WindowFrameUnits::Groups if order.is_empty() => {
                refuse!(InvalidQuery, "A frame of GROUPS needs ORDER BY.")
            }
            tree::WindowFrameUnits::Groups => WindowFrameUnits::Groups,
        };
        let bounds = [start_bound, end_bound.as_ref().unwrap_or(&CurrentRow)];
        if matches!(
            bounds,
            [Following(None), _]
                | [_, Preceding(None)]
                | [CurrentRow, Preceding(_)]
                | [Following(_), Preceding(_) | CurrentRow]
        ) {
            refuse!(InvalidQuery, "A window's frame cannot start after it ends.");
        }
        let mut distance = |written: &Option<Box<tree::Expr>>| match written {
            None => Ok(ScalarValue::UInt64(None)),
            Some(written) if units == WindowFrameUnits::Range => self.range(written, order),
            Some(written) => match self.row_count(written, "A frame's distance")? {
                None if !self.is_dry => refuse!(InvalidValue, "A frame's distance cannot be NULL."),
                // No partition is longer, and DataFusion adds this to a position.
                rows => Ok(ScalarValue::UInt64(Some(rows.unwrap_or(0).unsigned_abs().min(1 << 48)))),
            },
        };
        let [start, end] = bounds.map(|bound| match bound {
            CurrentRow => Ok(WindowFrameBound::CurrentRow),
            Preceding(written) => distance(written).map(WindowFrameBound::Preceding),
            Following(written) => distance(written).map(WindowFrameBound::Following),
        });
        Ok(WindowFrame::new_bounds(units, start?, end?))
    }

    /// A distance in the values of the one key. The key is widened to a type that the distance can be added to.
    fn range(&mut self, written: &tree::Expr, order: &mut [Ordered]) -> Result<ScalarValue> {
        let [Ordered { value: key, .. }] = order else {
            refuse!(InvalidQuery, "RANGE with a distance needs exactly one key in ORDER BY.")
        };
        let distance = self.expression(written)?;
        let (key_type, distance_type) = match &key.data_type {
            DataType::Date => (DataType::TimestampNtz, DataType::Interval),
            own if own.is_temporal() => (own.clone(), DataType::Interval),
            own if own.is_float() => (DataType::Double, DataType::Double),
            own if own.is_number() => {
                match self.common([&*key, &distance, &Typed::long(0)], crate::types::Text::Yields)? {
                    DataType::Decimal(_, scale) => (
                        DataType::Decimal(DataType::MAX_PRECISION, scale),
                        DataType::Decimal(DataType::MAX_PRECISION, scale),
                    ),
                    common => (common.clone(), common),
                }
            }
            other => refuse!(Unsupported, "Levee does not support RANGE with a distance over {other}."),
        };
        *key = self.cast(key.clone(), &key_type)?;
        let distance = self.cast(distance, &distance_type)?;
        let zero = self.cast(Typed::text("0"), &distance_type)?;
        let is_valid = self.compare(distance.clone(), levee_query::functions::Comparison::GreaterOrEqual, zero)?;
        match distance.constant() {
            Some(value) if self.is_dry || is_valid == datafusion::logical_expr::lit(true) => Ok(value.clone()),
            _ => refuse!(InvalidValue, "A frame's distance must be a constant, and neither NULL nor negative."),
        }
    }
}
