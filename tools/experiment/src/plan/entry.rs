//! One program of one subject.

use crate::names;
use crate::subject::{Bug, Recipe};
use anyhow::Result;
use std::path::Path;
use std::sync::Arc;

pub struct Entry {
    pub recipe: Arc<Recipe>,
    pub program: String,
}

impl Entry {
    pub fn bug(&self) -> Option<&Bug> {
        self.recipe.bug_of(&self.program)
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.recipe.name, self.program)
    }

    pub(super) fn is_harness(&self) -> bool {
        self.recipe.programs[&self.program].harness
    }

    pub(super) fn load_all(selector: &str, base: &Path) -> Result<Vec<Self>> {
        let (subject, only) =
            selector.split_once(':').map_or((selector, None), |(s, p)| (s, Some(p)));
        let recipe = Arc::new(Recipe::load(subject, base)?);
        only.map(|name| names::look_up("program", name, &recipe.programs)).transpose()?;
        let programs = recipe.programs.keys().filter(|name| only.is_none_or(|only| only == *name));
        if let Some(name) = programs.clone().find(|&name| recipe.programs[name].socket) {
            anyhow::bail!(
                "{subject}:{name} is a server, and the other fuzzers would have it open a real port; leave it out"
            );
        }
        Ok(programs.map(|name| Self { recipe: recipe.clone(), program: name.clone() }).collect())
    }
}
