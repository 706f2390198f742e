//! Operator ids, by Flink's rule, so that the same job has the same ids in both.

use std::collections::{HashMap, VecDeque};

use super::graph::Placed;

fn murmur(bytes: &[u8]) -> [u8; 16] {
    murmur3::murmur3_x64_128_of_slice(bytes, 0).to_le_bytes()
}

/// An operator with a uid gets its hash. Any other gets a hash of its place in a breadth-first
/// walk from the sources, of how many operators are chained to it, and of its inputs' ids. If the
/// walk comes to it before one of those, it waits for the walk to come again.
pub(super) fn assign(operators: &mut [Placed]) -> Result<(), String> {
    let mut ids: Vec<Option<[u8; 16]>> = vec![None; operators.len()];
    let mut uids = HashMap::new();
    let mut queue: VecDeque<usize> =
        (0..operators.len()).filter(|&index| operators[index].node.inputs.is_empty()).collect();
    let mut visited = 0_u32;
    while let Some(index) = queue.pop_front() {
        let Placed { node, name, task, readers, .. } = &operators[index];
        let readers = readers.iter().map(|reader| reader.operator);
        ids[index] = if let Some(uid) = &node.uid {
            if let Some(other) = uids.insert(uid, name) {
                return Err(format!("{other:?} and {name:?} both have the uid {uid:?}"));
            }
            Some(murmur(uid.as_bytes()))
        } else {
            let chained = readers.clone().filter(|&reader| operators[reader].task == *task).count();
            let own = murmur(&visited.to_le_bytes().repeat(1 + chained));
            node.inputs.iter().try_fold(own, |own, input| {
                let of_input = ids[input.node]?;
                Some(std::array::from_fn(|byte| own[byte].wrapping_mul(37) ^ of_input[byte]))
            })
        };
        if ids[index].is_some() {
            visited += 1;
            for reader in readers {
                if ids[reader].is_none() && !queue.contains(&reader) {
                    queue.push_back(reader);
                }
            }
        }
    }
    for (operator, id) in operators.iter_mut().zip(ids.into_iter().flatten()) {
        operator.id = format!("{:032x}", u128::from_be_bytes(id));
    }
    Ok(())
}
