//! Solves the linear assignment problem on a sparse cost matrix, by shortest augmenting paths (Jonker-Volgenant).
//!
//! The trackers use it for data association: a row is a track, and a column is a detection.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// One row of a sparse cost matrix.
pub struct CostRow {
    /// The columns that passed the row's gate, each with its cost.
    pub columns: Vec<(usize, f64)>,
    /// The cost of leaving the row unassigned.
    pub miss: f64,
}

/// Returns the column that each row takes, if any, so that the total cost is least and no column is taken twice.
pub fn assign(rows: &[CostRow], columns: usize) -> Vec<Option<usize>> {
    // Whole-number costs make ties, and so the result, exact. Each row's way of taking nothing
    // is a column of its own, so a search always ends.
    let to_integer = |cost: f64| (cost * 1e6) as i64;
    let edges = |row: usize| {
        let real = rows[row].columns.iter().map(move |&(column, cost)| (column, to_integer(cost)));
        real.chain([(columns + row, to_integer(rows[row].miss))])
    };
    // The dual variable and the row of each column, and the column of each row with its cost.
    let mut price = vec![0i64; columns + rows.len()];
    let mut owner: Vec<Option<usize>> = vec![None; price.len()];
    let mut taken: Vec<(usize, i64)> = vec![(0, 0); rows.len()];
    for start in 0..rows.len() {
        let mut queue: BinaryHeap<_> =
            edges(start).map(|(column, cost)| Reverse((cost + price[column], column, start, cost))).collect();
        let mut reached = HashMap::new();
        while let Some(Reverse((distance, column, row, cost))) = queue.pop() {
            if reached.contains_key(&column) {
                continue;
            }
            reached.insert(column, (distance, row, cost));
            if let Some(holder) = owner[column] {
                let base = distance - taken[holder].1 - price[column];
                queue
                    .extend(edges(holder).map(|(next, cost)| Reverse((base + cost + price[next], next, holder, cost))));
                continue;
            }
            for (&column, &(own_distance, ..)) in &reached {
                price[column] += distance - own_distance;
            }
            let mut column = column;
            loop {
                let (_, row, cost) = reached[&column];
                owner[column] = Some(row);
                let (released, _) = std::mem::replace(&mut taken[row], (column, cost));
                column = released;
                if row == start {
                    break;
                }
            }
            break;
        }
    }
    taken.into_iter().map(|(column, _)| (column < columns).then_some(column)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use itertools::Itertools;
    use proptest::prelude::*;

    /// The least total cost, by trying every assignment. `used` has a bit for each column that is taken.
    fn cheapest(rows: &[CostRow], used: u32) -> f64 {
        let Some((row, rest)) = rows.split_first() else { return 0.0 };
        let free = row.columns.iter().filter(|(column, _)| used >> column & 1 == 0);
        free.map(|(column, cost)| cost + cheapest(rest, used | 1 << column))
            .fold(row.miss + cheapest(rest, used), f64::min)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn equals_trying_everything(rows in prop::collection::vec((prop::collection::btree_map(0..5usize, -5..20i8, 0..5), 0..20i8), 0..7)) {
            let rows: Vec<CostRow> = rows
                .into_iter()
                .map(|(columns, miss)| CostRow { columns: columns.into_iter().map(|(c, cost)| (c, cost.into())).collect(), miss: miss.into() })
                .collect();
            let chosen = assign(&rows, 5);
            prop_assert!(chosen.iter().flatten().all_unique());
            let cost = |(row, column): (&CostRow, &Option<usize>)| row.columns.iter().find(|(c, _)| Some(*c) == *column).map_or(row.miss, |c| c.1);
            prop_assert_eq!(rows.iter().zip(&chosen).map(cost).sum::<f64>(), cheapest(&rows, 0));
        }
    }
}
