// What both Rust programs share. Arguments: MODEL CALLS TOKEN...

use std::{env, error::Error, time::Duration};

pub type Outcome<T> = Result<T, Box<dyn Error>>;

pub struct Task {
    pub model: String,
    pub ids: Vec<i64>,
    pub calls: usize,
}

impl Task {
    pub fn from_arguments() -> Outcome<Self> {
        let arguments: Vec<String> = env::args().collect();
        let ids = arguments[3..].iter().map(|token| token.parse()).collect::<Result<_, _>>()?;
        Ok(Task { model: arguments[1].clone(), ids, calls: arguments[2].parse()? })
    }
}

pub fn report(states: &[f32], time: Duration) {
    println!(r#"{{"results": {{"states": {states:?}}}, "seconds": {}}}"#, time.as_secs_f64());
}
