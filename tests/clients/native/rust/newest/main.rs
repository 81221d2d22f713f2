// Embeds a passage with the newest `ort`. Arguments: MODEL CALLS TOKEN...

#[path = "../report.rs"]
mod report;

use ort::{session::Session, value::Tensor};
use report::{report, Outcome, Task};
use std::time::Instant;

fn main() -> Outcome<()> {
    let task = Task::from_arguments()?;
    let environment = ort::init().build()?;
    let mut session = Session::builder(&environment)?.with_intra_threads(2)?.commit_from_file(&task.model)?;
    let length = task.ids.len();
    let tensor = |values: Vec<i64>| Tensor::from_array(([1, length], values));
    let mut embed = || -> Outcome<Vec<f32>> {
        let outputs = session.run(ort::inputs![
            "input_ids" => tensor(task.ids.clone())?,
            "attention_mask" => tensor(vec![1; length])?,
            "token_type_ids" => tensor(vec![0; length])?,
        ])?;
        Ok(outputs["last_hidden_state"].try_extract_tensor::<f32>()?.1.to_vec())
    };

    let mut result = embed()?;
    let start = Instant::now();
    for _ in 0..task.calls {
        result = embed()?;
    }
    report(&result, start.elapsed());
    Ok(())
}
