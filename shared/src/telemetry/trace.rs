//! Joining spans across tasks and processes.

use std::cell::Cell;
use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::shard::hash_name;

/// A span that others can be made children of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trace {
    trace: TraceId,
    span: SpanId,
    flags: TraceFlags,
}

thread_local! {
    /// The ids that the next span on this thread must have.
    static FORCED: Cell<Option<Trace>> = const { Cell::new(None) };
}

impl Trace {
    /// `None` unless spans are exported.
    pub fn current() -> Option<Self> {
        Self::of(&Span::current().context())
    }

    pub fn parse(traceparent: &str) -> Option<Self> {
        let headers = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
        Self::of(
            &TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), &headers),
        )
    }

    fn of(context: &opentelemetry::Context) -> Option<Self> {
        let span = context.span();
        let ids = span.span_context();
        ids.is_valid().then(|| Self { trace: ids.trace_id(), span: ids.span_id(), flags: ids.trace_flags() })
    }

    /// The same in every process that gives the same name.
    pub fn named(name: &str) -> Self {
        let [high, low, span] = ["a", "b", "c"].map(|part| hash_name(&format!("{part}{name}")));
        Self {
            trace: (u128::from(high) << 64 | u128::from(low)).into(),
            span: span.into(),
            flags: TraceFlags::SAMPLED,
        }
    }

    /// Starts the span that a [named](Self::named) trace stands for.
    pub fn root(self, start: impl FnOnce() -> Span) -> Span {
        FORCED.set(Some(self));
        let span = start();
        // Ids are drawn when they are first asked for.
        span.context();
        FORCED.set(None);
        span
    }

    /// `child` must not have been entered yet.
    pub fn adopt(self, child: &Span) {
        let parent = SpanContext::new(self.trace, self.span, self.flags, true, TraceState::NONE);
        // It fails only where spans are not exported.
        let _ = child.set_parent(opentelemetry::Context::new().with_remote_span_context(parent));
    }

    pub fn traceparent(self) -> String {
        format!("00-{}-{}-{:02x}", self.trace, self.span, self.flags)
    }
}

#[derive(Debug, Default)]
pub(super) struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        FORCED.get().map_or_else(|| self.0.new_trace_id(), |forced| forced.trace)
    }

    fn new_span_id(&self) -> SpanId {
        FORCED.get().map_or_else(|| self.0.new_span_id(), |forced| forced.span)
    }
}
