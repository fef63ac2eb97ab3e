//! What is changed in the WGSL that CubeCL writes.

/// Sorts each run of lines that declare a local variable without a value.
///
/// CubeCL declares them in the order of a hash map. A driver keeps what it has compiled by the shader's code, so it
/// would compile most kernels again at each start.
pub(super) fn sort_declarations(source: &str) -> String {
    let declares = |line: &str| line.starts_with("var l_") && !line.contains('=');
    let mut lines = Vec::from_iter(source.split_inclusive('\n'));
    lines.chunk_by_mut(|a, b| declares(a) && declares(b)).for_each(<[_]>::sort_unstable);
    lines.concat()
}

/// Moves the scalar arguments from a storage buffer, which is loaded from at each use, into a uniform one.
///
/// An array there would need 16 bytes for each element, so each becomes a member of its own.
pub(super) fn with_uniform_scalars(source: &str) -> String {
    const DECLARATION: &str = "var<storage, read> info: info_st;";
    let Some((head, body)) = source.split_once(DECLARATION) else { return source.into() };
    let members = |line: &str| {
        let (name, array) = line.trim().split_once(": array<")?;
        let (kind, len) = array.strip_suffix(">,")?.split_once(", ")?;
        let members = (0..len.parse().ok()?).map(|index: u32| format!("{name}_{index}: {kind},\n"));
        Some(String::from_iter(members))
    };
    let mut text = String::from_iter(
        head.split_inclusive('\n').map(|line| members(line).unwrap_or_else(|| line.into())),
    );
    text += "var<uniform> info: info_st;";
    let mut pieces = body.split("info.");
    text.extend(pieces.next());
    for piece in pieces {
        let (name, rest) = piece.split_once('[').expect("each member is an array");
        let (index, rest) = rest.split_once(']').expect("the bracket is closed");
        let index = index.trim_start_matches("u32(").trim_end_matches(')');
        text.extend(["info.", name, "_", index, rest]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_passes_no_statement() {
        let source = "var l_9: u32;\nvar l_2: f32;\nvar l_1 = l_9;\nvar l_0: u32;\n}";
        let sorted = "var l_2: f32;\nvar l_9: u32;\nvar l_1 = l_9;\nvar l_0: u32;\n}";
        assert_eq!(sort_declarations(source), sorted);
    }

    #[test]
    fn scalars_keep_their_order_as_members() {
        let source = "var<storage, read> b: array<f32, 2>;\n   f: array<f32, 2>,\n   m: array<u32, 1>,\n\
            var<storage, read> info: info_st;\nx = b[info.m[u32(0)]] * info.f[1];";
        let uniform = "var<storage, read> b: array<f32, 2>;\nf_0: f32,\nf_1: f32,\nm_0: u32,\n\
            var<uniform> info: info_st;\nx = b[info.m_0] * info.f_1;";
        assert_eq!(with_uniform_scalars(source), uniform);
    }
}
