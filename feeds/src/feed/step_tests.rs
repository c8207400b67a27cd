use tokio::time::Instant;

use super::{Feed, Input, Method, Output};
use crate::{ApiError, Ranges};

/// The first three tries of a list that always fails like this.
fn methods_after(error: &ApiError) -> Vec<Method> {
    let (mut out, now) = (Vec::new(), Instant::now());
    let mut feed = Feed::new(Ranges::everything(), None, now, &mut out);
    for _ in 0..2 {
        feed.step(Input::ListEnded(Err(error.clone())), now, &mut out);
        feed.step(Input::WaitOver, now, &mut out);
    }
    let method = |output| if let Output::List { method, .. } = output { Some(method) } else { None };
    out.into_iter().filter_map(method).collect()
}

#[test]
fn a_first_list_that_ran_out_of_time_gets_a_second_try_before_pages() {
    use Method::{First, Newest};
    assert!(matches!(methods_after(&ApiError::timed_out())[..], [First, First, Newest]));
    assert!(matches!(methods_after(&ApiError::new(504, "Timeout", ""))[..], [First, First, Newest]));
    assert!(matches!(methods_after(&ApiError::new(500, "", ""))[..], [First, Newest, Newest]));
}
