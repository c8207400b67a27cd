//! Receives OTLP over gRPC, and passes it on to Jaeger's own collector API.

use http::uri::PathAndQuery;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use tokio::net::TcpListener;
use tonic::client::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::model::PostSpans;

const POST_SPANS: &str = "/jaeger.api_v2.CollectorService/PostSpans";

struct Bridge {
    collector: Channel,
}

pub async fn serve(listener: TcpListener, collector: Endpoint) {
    let bridge = TraceServiceServer::new(Bridge { collector: collector.connect_lazy() });
    if let Err(error) = Server::builder().serve_with_incoming(bridge, TcpIncoming::from(listener)).await {
        eprintln!("the bridge to Jaeger has stopped: {error}");
    }
}

#[tonic::async_trait]
impl TraceService for Bridge {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let mut collector = Grpc::new(self.collector.clone());
        for spans in request.into_inner().resource_spans {
            collector.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            let (path, codec) =
                (PathAndQuery::from_static(POST_SPANS), ProstCodec::<PostSpans, ()>::default());
            collector.unary(Request::new(spans.into()), path, codec).await?;
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
