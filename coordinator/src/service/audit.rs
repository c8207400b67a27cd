//! The log of who asked for which change.

use std::fmt::Debug;

use bulkhead_serve::http::Viewer;
use bulkhead_serve::tls::Subject;
use tonic::Request;

const LONGEST_REQUEST: usize = 1000;

/// Logs the request, and returns its message.
pub fn logged<T: Debug>(request: Request<T>) -> T {
    let user = request.extensions().get::<Viewer>().and_then(Viewer::name).map(|name| format!("user {name}"));
    let holder = || Some(format!("certificate {}", Subject::of(request.peer_certs()?.first()?)?.name));
    let by = user.or_else(holder).unwrap_or_else(|| "anybody, under --insecure".to_owned());
    let change: String = format!("{:?}", request.get_ref()).chars().take(LONGEST_REQUEST).collect();
    tracing::info!(by, %change, "an operator asks for a change");
    request.into_inner()
}
