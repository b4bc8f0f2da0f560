//! Rewriting an expression into text that means to Spark, and to Levee, what it meant to its author.
//!
//! ```text
//! id / 2 < 50            CAST(id / 2 AS INT) < 50
//! s ~ '^a'               regexp_like(s, '^a')
//! tags[1]::text          CAST(try_element_at(tags, 1) AS STRING)
//! ```
//!
//! Parts are rewritten from the inside out, each by a template. A part with no such spelling is refused.

mod calls;
mod casts;
mod operators;
mod patterns;
mod template;
