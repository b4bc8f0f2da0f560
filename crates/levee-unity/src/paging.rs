//! A request's parameters, and the page of a list that they ask for.
//!
//! A page's token is the last name on it. So a list that changes between two pages repeats nothing, and skips nothing
//! that was there all along.

use std::collections::HashMap;

use levee_schema::fold;

use crate::failure::{Answer, Failure};

const MAX_RESULTS: usize = 100;

pub(crate) struct Parameters(HashMap<String, String>);

impl Parameters {
    pub(crate) fn of(query: Option<&str>) -> Self {
        Self(url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub(crate) fn required(&self, name: &str) -> Answer<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .ok_or_else(|| Failure::invalid(format!("The parameter {name} is missing.")))
    }

    /// One page of items that are in the order of their names, and the token for the next if there is one.
    pub(crate) fn page<T>(
        &self,
        items: impl Iterator<Item = T>,
        name: fn(&T) -> &str,
    ) -> Answer<(Vec<T>, Option<String>)> {
        let length = match self.0.get("max_results").map(|count| count.parse::<u64>()) {
            None | Some(Ok(0)) => MAX_RESULTS,
            Some(Ok(count)) => count.min(MAX_RESULTS as u64) as usize,
            Some(Err(_)) => return Err(Failure::invalid("max_results is a number that is not negative.")),
        };
        let after = self.0.get("page_token").filter(|token| !token.is_empty());
        let mut rest = items.skip_while(|item| after.is_some_and(|after| fold(name(item)) <= *after));
        let page: Vec<_> = rest.by_ref().take(length).collect();
        let token = rest.next().and(page.last()).map(|last| fold(name(last)));
        Ok((page, token))
    }
}
