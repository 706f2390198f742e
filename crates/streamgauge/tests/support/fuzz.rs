//! Damages sound input at random, from a seed.

const SIGNS: [&str; 24] = [
    "\n",
    "\r",
    "\t",
    " ",
    "\"",
    "'",
    "\\",
    ",",
    ";",
    ":",
    ".",
    "-",
    "%",
    "*",
    "/",
    "<",
    "{",
    "]",
    "\0",
    "北",
    "\u{feff}",
    "0",
    "99999999999999999999",
    "-1",
];

/// `usual` inputs, or twenty times as many if `FUZZ_LONGER` is set. Each is a sample with a few changes.
pub fn damaged<'a>(
    samples: &'a [impl AsRef<[u8]>],
    usual: u64,
) -> impl Iterator<Item = Vec<u8>> + 'a {
    let rounds = if std::env::var_os("FUZZ_LONGER").is_some() { 20 * usual } else { usual };
    (0..rounds).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let any_sample = |rng: &mut fastrand::Rng| samples[rng.usize(..samples.len())].as_ref();
        let mut bytes = any_sample(&mut rng).to_vec();
        for _ in 0..rng.usize(1..5) {
            let stretch = |rng: &mut fastrand::Rng, length: usize, longest: usize| {
                let start = rng.usize(..=length);
                start..length.min(start + rng.usize(..=longest))
            };
            let new = match (rng.u8(..8), any_sample(&mut rng)) {
                (0, _) => Vec::new(),
                (1, _) => vec![rng.u8(..)],
                (2 | 3, other) => other[stretch(&mut rng, other.len(), 40)].into(),
                _ => SIGNS[rng.usize(..SIGNS.len())].into(),
            };
            bytes.splice(stretch(&mut rng, bytes.len(), 3), new);
        }
        bytes
    })
}
