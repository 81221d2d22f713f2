// Embeds a passage as Elixir's Ortex would: `ort` 2.0.0-rc.8, with several threads in `run` on one session.

#[path = "../report.rs"]
mod report;

use ort::{GraphOptimizationLevel, Session, Tensor};
use report::{report, Outcome, Task};
use std::{thread, time::Instant};

const CALLERS: usize = 4;

fn embed(session: &Session, ids: &[i64]) -> ort::Result<Vec<f32>> {
    let tensor = |values: Vec<i64>| Tensor::from_array(([1, ids.len()], values));
    let outputs = session.run(ort::inputs![
        "input_ids" => tensor(ids.to_vec())?,
        "attention_mask" => tensor(vec![1; ids.len()])?,
        "token_type_ids" => tensor(vec![0; ids.len()])?,
    ]?)?;
    Ok(outputs["last_hidden_state"].try_extract_raw_tensor::<f32>()?.1.to_vec())
}

fn main() -> Outcome<()> {
    let task = Task::from_arguments()?;
    let session = Session::builder()?
        .with_optimization_level(GraphOptimizationLevel::Level3)?
        .with_intra_threads(2)?
        .commit_from_file(&task.model)?;
    embed(&session, &task.ids)?;

    // Each caller has a passage of another length, and all their results are reported.
    let start = Instant::now();
    let results = thread::scope(|scope| {
        let (session, task) = (&session, &task);
        let callers: Vec<_> = (0..CALLERS)
            .map(|caller| {
                scope.spawn(move || {
                    let ids = &task.ids[..task.ids.len() - caller];
                    (0..task.calls.div_ceil(CALLERS)).try_fold(Vec::new(), |_, _| embed(session, ids))
                })
            })
            .collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect::<ort::Result<Vec<_>>>()
    })?;
    report(&results.concat(), start.elapsed());
    Ok(())
}
