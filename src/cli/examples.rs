//! The examples that end each command's `--help`.

/// The text that ends the program's own `--help`.
pub const FIRST_STEPS: &str = "Try `framelake demo` first. With your own films:
  framelake ingest shots/*.cine --sheet shots.csv
  framelake label mask \"segment('builtin/fragments', image)\"
  framelake sql \"SELECT video, count(*), avg(speed_m_s) FROM fragments GROUP BY video\"
  framelake view
  framelake report --output report.html";

/// The arguments of the examples, by command.
const EXAMPLES: &[(&str, &[&str])] = &[
    ("ingest", &["shots/*.cine --sheet shots.csv", "archive/ --campaign 2026 --fps 30000 --mm-per-px 0.1"]),
    ("set", &["--sheet shots.csv"]),
    ("model", &["add plume unet.toml", "add plume unet.onnx --truth truth", "compare plume --with \"fp16 = true\""]),
    ("tune", &["unet.toml --output tuned.toml --where \"campaign = 'validation'\""]),
    ("finetune", &["beads --labels mask", "fast --labels unet_masks --minutes 10"]),
    ("label", &["mask \"segment('plume', image)\"", "area \"mask_area(mask)\" --where \"campaign = '2026'\""]),
    ("sql", &["\"SELECT * FROM shots\"", "-f sizes.sql --output sizes.parquet"]),
    ("view", &["--lake s3://bucket/spi", "--port 8080 --no-open"]),
    ("report", &["--output report.html --where \"video = '1314'\"", "--output angles.html --by shatter_angle_deg"]),
    ("export", &["mask masks/ --format png", "mask 1314.mp4 --format overlay --where \"video = '1314'\""]),
    ("import", &["truth masks/", "truth train.csv --dialect kaggle", "boxes annotations.json"]),
    ("correct", &["mask edited/", "mask edited/ --within 0,0,400,300", "mask --undo"]),
    ("simulate", &["shot.cine --fragments 350 --dust", "wall.pcr --campaign b"]),
    ("run", &["nightly.toml --dry-run"]),
    ("executor", &["--scheduler 127.0.0.1:50050"]),
    ("completions", &["bash >> ~/.bash_completion"]),
];

/// Appends the examples to the help of each command that has any.
pub fn add_to(program: clap::Command) -> clap::Command {
    EXAMPLES.iter().fold(program, |program, (name, examples)| {
        let lines = examples.iter().map(|example| format!("\n  framelake {name} {example}"));
        program.mut_subcommand(name, |command| command.after_help(format!("Examples:{}", String::from_iter(lines))))
    })
}
