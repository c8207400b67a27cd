//! Joining spans across tasks and processes.

use std::cell::Cell;
use std::collections::HashMap;

use bulkhead_model::shard::hash_name;
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    Link, SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId, TraceState,
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, Sampler, SamplingResult, ShouldSample};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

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

    /// The id under which a collector has it. `None` if it is not sampled.
    pub fn exported_id(self) -> Option<String> {
        self.flags.is_sampled().then(|| self.trace.to_string())
    }

    pub fn traceparent(self) -> String {
        format!("00-{}-{}-{:02x}", self.trace, self.span, self.flags)
    }
}

/// Random ids, except for the root of a named trace.
#[derive(Debug, Default)]
pub struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        FORCED.get().map_or_else(|| self.0.new_trace_id(), |forced| forced.trace)
    }

    fn new_span_id(&self) -> SpanId {
        FORCED.get().map_or_else(|| self.0.new_span_id(), |forced| forced.span)
    }
}

/// Always keeps the root of a named trace, since other processes export its children without asking.
#[derive(Clone, Debug)]
pub struct KeepNamed(pub Box<dyn ShouldSample>);

impl ShouldSample for KeepNamed {
    fn should_sample(
        &self,
        parent: Option<&opentelemetry::Context>,
        trace: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        let sampler: &dyn ShouldSample = if FORCED.get().is_some() { &Sampler::AlwaysOn } else { &*self.0 };
        sampler.should_sample(parent, trace, name, kind, attributes, links)
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::trace::SdkTracerProvider;
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn a_named_trace_has_its_root_however_little_is_sampled() {
        let provider = SdkTracerProvider::builder().with_id_generator(Ids::default());
        let provider = provider.with_sampler(KeepNamed(Box::new(Sampler::AlwaysOff))).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            let named = Trace::named("a");
            assert_eq!(Trace::of(&named.root(|| tracing::info_span!("move")).context()), Some(named));
            assert!(!Trace::of(&tracing::info_span!("other").context()).unwrap().flags.is_sampled());
        });
    }
}
