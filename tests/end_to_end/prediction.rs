//! The default `knn`: features as they come, forecasts, and queries.

use crate::served::ServerProcess;
use crate::support::{
    ProcessOutput, TempDirectory, assert_near, generate_normal, get_number, join_lines,
    run_densight, wait_until,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use std::fs;

fn run_knn(flags: &[&str], input: impl AsRef<[u8]>) -> ProcessOutput {
    run_densight(&[&["knn", "-y=y"], flags].concat(), input)
}

fn generate_table(
    header: &str,
    row_count: usize,
    mut generate_row: impl FnMut(&mut Pcg64, usize) -> String,
) -> String {
    let mut rng = Pcg64::seed_from_u64(1);
    format!(
        "{header}\n{}",
        join_lines((0..row_count).map(|index| generate_row(&mut rng, index)))
    )
}

fn generate_linear_table(row_count: usize) -> String {
    generate_table("load,y", row_count, |rng, _| {
        let load = rng.random_range(0.0..50.0);
        format!("{load},{}", 2.0 * load + rng.random_range(-3.0..3.0))
    })
}

fn get_recent_mae(output: &ProcessOutput) -> f64 {
    get_number(&output.get_report()["recent_mae"])
}

#[test]
fn no_later_or_unlabelled_value_affects_a_prediction() {
    let (labels, features) = (
        generate_normal(0.0, 1.0, 400, 1),
        generate_normal(0.0, 1.0, 400, 2),
    );
    for (flags, delay) in [
        (&["-x=a"][..], 1),
        (&["-x=a", "--lags=4"], 1),
        (&["-x=a", "--horizon=7"], 7),
        (&["--horizon=3"], 3),
    ] {
        // From `changed_index` on the labels differ. Every third is unreadable, in two spellings.
        let list_predictions = |changed_index: usize, missing_label: &str| -> Vec<Value> {
            let input = generate_table("a,y", 400, |_, index| match index % 3 {
                2 if flags[0] == "-x=a" => format!("{},{missing_label}", features[index]),
                _ => format!(
                    "{},{}",
                    features[index],
                    labels[index] + f64::from(index >= changed_index)
                ),
            });
            let records = run_knn(&[flags, &["--predictions"]].concat(), input)
                .get_records_of_type("prediction");
            records
                .iter()
                .map(|record| json!([record["predicted"], record["lower"]]))
                .collect()
        };
        let (original, changed) = (list_predictions(400, ""), list_predictions(300, "nan"));
        assert_eq!(original[..300 + delay], changed[..300 + delay], "{flags:?}");
        assert_ne!(original[300 + delay], changed[300 + delay], "{flags:?}");
    }
}

#[test]
fn a_forecast_is_the_prediction_of_its_row_and_survives_a_restart() {
    let values: Vec<_> = (0..900)
        .map(|index| (f64::from(index) / 3.0).sin())
        .collect();
    let directory = TempDirectory::new();
    let state = directory.get_path("state");
    let run_forecast = |flags: &[&str], values: &[f64]| {
        run_densight(
            &[&["knn", "-y=1", "--horizon=5", "--predictions"], flags].concat(),
            join_lines(values),
        )
    };
    let records = run_forecast(&[], &values).get_records_of_type("prediction");
    assert_eq!(
        records[800]["forecast"]["predicted"],
        records[805]["predicted"]
    );
    assert_near(&records[800]["forecast"]["predicted"], values[805], 0.01);
    run_forecast(&["--state", &state], &values[..600]).get_report();
    assert_eq!(
        run_densight(&["predict", &state], "").get_report()["forecast"],
        records[599]["forecast"]
    );
    let resumed =
        run_forecast(&["--state", &state], &values[600..]).get_records_of_type("prediction");
    assert!(
        resumed
            .iter()
            .zip(&records[600..])
            .all(|(resumed, record)| resumed["predicted"] == record["predicted"])
    );
    run_densight(&["knn", "-y=1", "--horizon=6", "--state", &state], "1\n")
        .assert_rejected(&["--horizon"]);
}

#[test]
fn words_are_categories_and_a_word_among_numbers_is_missing() {
    let modes = [
        ("idle", 5.0),
        ("run", 80.0),
        ("stall", -20.0),
        ("boost", 30.0),
        ("7", 55.0),
    ];
    let input = generate_table("mode,load,y", 2000, |rng, index| {
        let ((mode, offset), load) = (modes[rng.random_range(0..5)], rng.random_range(0.0..10.0));
        let load_text = if index % 100 == 50 {
            "ERR".into()
        } else {
            load.to_string()
        };
        format!("{mode},{load_text},{}", offset + load)
    });
    let output = run_knn(&["-x=mode,load"], input);
    assert!(get_recent_mae(&output) < 0.7, "{}", output.get_report());
    assert_eq!(output.get_report()["count"], 2000);
}

#[test]
fn a_sparse_feature_costs_no_row_and_the_weights_name_the_relevant_one() {
    let input = generate_table("load,sparse,y", 1000, |rng, index| {
        let load = rng.random_range(0.0..6.0_f64);
        format!(
            "{load},{},{}",
            if index % 11 == 0 { "3" } else { "" },
            load.sin()
        )
    });
    let report = run_knn(&["-x=load,sparse"], input).get_report();
    assert_eq!(report["count"], 1000);
    assert!(
        get_number(&report["feature_weights"]["load"]) > 0.9,
        "{report}"
    );
    assert!(
        report["verdict"].as_str().unwrap().contains("lower than"),
        "{report}"
    );
}

#[test]
fn circular_features_wrap_around() {
    let input = generate_table("heading,y", 1500, |rng, _| {
        let heading = rng.random_range(0.0..360.0_f64);
        format!(
            "{},{}",
            heading + 360.0 * f64::from(rng.random_range(-300..300)),
            (2.0 * heading.to_radians()).cos()
        )
    });
    assert!(get_recent_mae(&run_knn(&["-x=heading", "--circular=heading"], &input)) < 0.05);
    assert!(get_recent_mae(&run_knn(&["-x=heading"], &input)) > 0.3);
}

#[test]
fn time_offers_the_hour_and_the_weekday() {
    let input = generate_table("t,y", 3000, |_, index| {
        let (hour, day) = (index * 7 % 24, index * 7 / 24);
        // Day 0 is a Monday.
        format!(
            "{},{}",
            1_709_510_400 + 3600 * 7 * index,
            u8::from((9..17).contains(&hour) && day % 7 < 5)
        )
    });
    let output = run_knn(
        &["-x=time.hour,time.weekday", "--time=t", "--predictions"],
        input,
    );
    assert!(get_recent_mae(&output) < 0.03, "{}", output.get_report());
    assert_eq!(
        output.get_records_of_type("prediction")[0]["time"],
        1_709_510_400.0
    );
}

#[test]
fn errors_cover_the_same_rows_under_any_window() {
    let input = generate_linear_table(600);
    for flags in [&["-x=load"][..], &["-x=load", "-k=1"]] {
        let [short, long] = ["--window=20", "--window=500"]
            .map(|window| run_knn(&[flags, &[window, "--predictions"]].concat(), &input));
        assert_eq!(
            short.get_report()["mae_last_value"],
            long.get_report()["mae_last_value"]
        );
        let records = short.get_records_of_type("prediction");
        let mae = records[1..]
            .iter()
            .map(|record| get_number(&record["residual"]).abs())
            .sum::<f64>()
            / 599.0;
        assert_near(&short.get_report()["mae"], mae, 1e-4);
        assert_near(&long.get_report()["coverage"], 0.95, 0.03);
    }
}

#[test]
fn a_run_that_learns_no_row_fails_and_queries_are_not_skipped() {
    run_knn(&["-x=load"], "load,y\n1,\n2,\n").assert_rejected(&["no row", "y"]);
    run_knn(&["--horizon=5"], "y\n1\n2\n").assert_rejected(&["no row"]);
    let input = run_knn(&["-x=load"], "load,y\n1,2\n2,\n").get_input_record();
    assert_eq!(
        json!([input["used"], input["skipped"], input["bad_values"]]),
        json!([2, 0, {}])
    );
}

#[test]
fn predict_answers_from_a_saved_model_and_leaves_it_unchanged() {
    let directory = TempDirectory::new();
    let state = directory.get_path("state");
    let input = generate_table("motor,load,y", 2000, |rng, index| {
        let load = rng.random_range(0.0..50.0);
        format!(
            "{},{load},{}",
            ["a", "b"][index % 2],
            [2.0, -1.0][index % 2] * load
        )
    });
    for flags in [&[][..], &["-k=2"]] {
        run_knn(
            &[flags, &["-x=load", "--by=motor", "--save", &state]].concat(),
            &input,
        )
        .get_reports();
        let saved_bytes = fs::read(&state).unwrap();
        let records = run_densight(&["predict", &state], "load,motor\n10,a\n40,b\n10,a\n10,c\n")
            .get_records_of_type("prediction");
        assert_near(&records[0]["predicted"], 20.0, 0.3);
        assert_near(&records[1]["predicted"], -40.0, 0.3);
        assert_eq!(
            json!([records[2]["upper"], records[3]["predicted"]]),
            json!([records[0]["upper"], null])
        );
        assert_eq!(fs::read(&state).unwrap(), saved_bytes);
    }
    run_densight(&["predict", &state], "speed\n1\n").assert_rejected(&["load"]);
    run_densight(&["density", "--save", &state], "1\n").get_report();
    run_densight(&["predict", &state], "").assert_rejected(&["knn"]);
}

#[test]
fn the_api_answers_from_the_running_model() {
    let mut server = ServerProcess::start(&["knn", "-x=load", "-y=y", "--every=20ms", "--http=0"]);
    server.send_rows(&generate_linear_table(500));
    wait_until("all rows are learned", || {
        (server.get_json("api/reports")[0]["learned"] == 500).then_some(())
    });
    let answer = server.get_json("api/predict?load=10&series=y");
    assert_near(&answer[0]["predicted"], 20.0, 2.0);
    assert!(get_number(&answer[0]["lower"]) < 20.0 && get_number(&answer[0]["upper"]) > 20.0);
    assert_eq!(server.get_json("api/predict?load=10"), answer);
    let statuses = ["speed=1", "series=other"].map(|query| {
        server
            .client
            .get(format!("{}api/predict?{query}", server.url))
            .call()
            .unwrap()
            .status()
    });
    assert_eq!(statuses, [400, 404]);
}

#[test]
fn the_first_change_of_a_constant_feature_is_not_extrapolated() {
    let input = generate_table("mode,y", 3000, |rng, index| {
        let mode = 0.3 * (index / 1000) as f64 + 1e-12 * rng.random::<f64>();
        format!("{mode},{}", 20.0 + rng.random::<f64>())
    });
    let output = run_knn(&["-x=mode", "--predictions"], input);
    for record in &output.get_records_of_type("prediction")[1..] {
        assert_near(&record["predicted"], 20.5, 3.0);
    }
}
