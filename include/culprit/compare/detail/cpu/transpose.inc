// Transposing in registers. An instruction set includes this file in its own namespace, after defining
// `bytes`, `narrower` and CULPRIT_TARGET.

/// Transposes the squares that lie side by side in the pieces of these rows. Each round of zipping the
/// first half with the second moves one bit of the row's number into the column's.
template <int Size>
[[gnu::always_inline]] CULPRIT_TARGET inline void transpose_within_pieces(bytes::vector (&rows)[16 / Size]) {
  constexpr int count = 16 / Size;
  CULPRIT_CPU_UNROLL
  for (int done = 1; done < count; done *= 2) {
    bytes::vector next[count];
    CULPRIT_CPU_UNROLL
    for (int i = 0; i < count / 2; ++i) bytes::zip<Size>(rows[i], rows[i + count / 2], next[2 * i], next[2 * i + 1]);
    CULPRIT_CPU_UNROLL
    for (int i = 0; i < count; ++i) rows[i] = next[i];
  }
}

[[gnu::always_inline]] CULPRIT_TARGET inline void transpose_pieces(bytes::vector (&rows)[bytes::pieces]) {
  constexpr int half = bytes::pieces / 2;
  CULPRIT_CPU_UNROLL
  for (int done = 1; done < bytes::pieces; done *= 2) {
    bytes::vector next[bytes::pieces];
    CULPRIT_CPU_UNROLL
    for (int i = 0; i < half; ++i) bytes::unzip_pieces(rows[i + i], rows[i + i + 1], next[i], next[i + half]);
    CULPRIT_CPU_UNROLL
    for (int i = 0; i < bytes::pieces; ++i) rows[i] = next[i];
  }
}

/// A square whose rows are one vector each.
template <int Size>
CULPRIT_TARGET void transpose_square(const std::byte* from, std::int64_t from_pitch, std::byte* to,
                                     std::int64_t to_pitch) {
  constexpr int count = 16 / Size;
  bytes::vector bands[bytes::pieces][count];
  for (auto& band : bands) {
    CULPRIT_CPU_UNROLL
    for (int i = 0; i < count; ++i, from += from_pitch) {
      band[i] = bytes::load(from);
    }
    transpose_within_pieces<Size>(band);
  }
  for (int i = 0; i < count; ++i) {
    bytes::vector rows[bytes::pieces];
    CULPRIT_CPU_UNROLL
    for (int piece = 0; piece < bytes::pieces; ++piece) rows[piece] = bands[piece][i];
    transpose_pieces(rows);
    CULPRIT_CPU_UNROLL
    for (int piece = 0; piece < bytes::pieces; ++piece) bytes::store(to + (piece * count + i) * to_pitch, rows[piece]);
  }
}

template <int Size>
CULPRIT_TARGET void transpose(const matrix& from, std::byte* to) {
  constexpr std::int64_t side = sizeof(bytes::vector) / Size;
  if (from.rows < side || from.columns < side) return narrower::transpose<Size>(from, to);
  row_prefetcher next(from.data, from.pitch, from.columns * Size, side);
  // The last squares overlap their neighbours, and so need no code of their own.
  for (std::int64_t band = 0; band < from.rows; band += side) {
    for (std::int64_t along = 0; along < from.columns; along += side) {
      const std::int64_t row = (std::min)(band, from.rows - side), column = (std::min)(along, from.columns - side);
      next.advance(side * std::int64_t{sizeof(bytes::vector)});
      transpose_square<Size>(from.data + row * from.pitch + column * Size, from.pitch,
                             to + (column * from.rows + row) * Size, from.rows * Size);
    }
  }
}
