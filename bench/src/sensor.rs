//! What the `sensor` workload does with a line, whatever runs it.

/// Whether the temperature is high, and a line that says so.
#[inline]
pub fn classify(line: &str) -> Result<(bool, String), Box<dyn std::error::Error + Send + Sync>> {
    let mut commas = memchr::memchr_iter(b',', line.as_bytes());
    let mut comma = || commas.next().ok_or("expected 4 fields");
    let (first, second, third) = (comma()?, comma()?, comma()?);
    let (sensor, temperature) = (&line[first + 1..second], &line[third + 1..]);
    let is_high = temperature.parse::<f64>()? > 36.4;
    let mut verdict = String::with_capacity(line.len() + 8);
    verdict.extend([sensor, " ", temperature, if is_high { " high" } else { " normal" }]);
    Ok((is_high, verdict))
}
