//! Arbitrary bytes as states, which are merged, reported and saved.
#![no_main]

use densight::model::Merger;
use densight::model::devices::Devices;
use densight::state::format;
use densight::types::Settings;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    merge_states(input);
    merge_states(&densight_fuzz::add_envelopes(input));
});

fn merge_states(mut file: &[u8]) {
    let mut merger = Merger::new(Settings::default());
    while let Ok(Some(state)) = format::read_state(&mut file) {
        state
            .devices
            .iter()
            .for_each(|devices| drop(Devices::from_stored(devices.clone()).build_reports()));
        if merger.add_state(state).is_err() {
            return;
        }
    }
    for series_set in &mut merger.series_sets {
        series_set.compute_reports();
        series_set.save().unwrap();
    }
}
