//! The paths that some types had before they moved to their own layers. Import them from where they are now.

#![allow(unused_imports, reason = "each is removed once nothing names it")]

pub mod room {
    pub use crate::{
        model::{author::*, event::*, identity::*, project::*},
        rooms::model::*,
    };
}

pub mod mail {
    pub use crate::{
        mail::model::*,
        model::{checked::is_name, mcp_host::*},
    };
}

pub mod search {
    pub use crate::store::search_query::*;
}
