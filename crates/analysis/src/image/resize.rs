//! Bilinear resizing, with the weights of PyTorch's `interpolate`.
//!
//! The graphs that resize on a GPU are built from the same [`weights`], so both devices sample alike.

/// The filter taps for resizing one axis `from` one length `to` another. Each new position has the index of its first
/// source, and the weights from there on. With `antialias`, shrinking averages all the pixels that it passes over.
pub fn weights(from: usize, to: usize, antialias: bool) -> Vec<(usize, Vec<f32>)> {
    let step = from as f64 / to as f64;
    let reach = if antialias { step.max(1.0) } else { 1.0 };
    let of = |position: usize| {
        let centre = (position as f64 + 0.5) * step;
        let sources = (centre - reach + 0.5) as usize..((centre + reach + 0.5) as usize).min(from);
        let weight = |source: usize| (1.0 - (source as f64 + 0.5 - centre).abs() / reach).max(0.0);
        let total: f64 = sources.clone().map(weight).sum();
        (sources.start, sources.map(|source| (weight(source) / total) as f32).collect())
    };
    (0..to).map(of).collect()
}

/// Resizes one channel, whose values are given row by row. Each size is a height and a width.
pub fn resize(values: &[f32], from: [usize; 2], to: [usize; 2], antialias: bool) -> Vec<f32> {
    let [rows, columns] = [0, 1].map(|axis| weights(from[axis], to[axis], antialias));
    // Without antialiasing a column has one or two taps, which need no inner loop. A single one is halved to make two.
    let as_pair = |(first, weights): &(usize, Vec<f32>)| match weights[..] {
        [only] => Some([(*first, only / 2.0); 2]),
        [left, right] => Some([(*first, left), (first + 1, right)]),
        _ => None,
    };
    let pairs: Option<Vec<_>> = columns.iter().map(as_pair).collect();
    let mut resized = Vec::with_capacity(to[0] * to[1]);
    let mut row = vec![0.0; from[1]];
    for (first, weights) in rows {
        row.fill(0.0);
        for (source, weight) in values.chunks_exact(from[1]).skip(first).zip(weights) {
            row.iter_mut().zip(source).for_each(|(sum, value)| *sum += weight * value);
        }
        let row = &row[..];
        let blend =
            |(first, weights): &(usize, Vec<f32>)| row[*first..].iter().zip(weights).map(|(v, w)| v * w).sum::<f32>();
        match &pairs {
            Some(pairs) => resized.extend(pairs.iter().map(|&[a, b]| row[a.0] * a.1 + row[b.0] * b.1)),
            None => resized.extend(columns.iter().map(blend)),
        }
    }
    resized
}
