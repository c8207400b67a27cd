//! Requests to the apiserver, with a time limit.

use std::time::Duration;

use bulkhead_support::error::one_line;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// Somebody else wrote first.
    #[error("the object changed meanwhile")]
    Conflict,
    #[error("{0}; apply the output of `bulkhead rbac` for this coordinator's user")]
    Forbidden(String),
    #[error("the apiserver answered: {0}")]
    Refused(String),
    #[error("cannot reach the apiserver: {0}")]
    Unreachable(String),
}

pub async fn ask<T>(limit: Duration, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(limit, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(match status.code {
            409 => ApiError::Conflict,
            403 => ApiError::Forbidden(status.message.replace('\n', " ")),
            _ => ApiError::Refused(status.message),
        }),
        Ok(Err(error)) => Err(ApiError::Unreachable(one_line(&error))),
        Err(_) => Err(ApiError::Unreachable(format!("no answer in {limit:?}"))),
    }
}
