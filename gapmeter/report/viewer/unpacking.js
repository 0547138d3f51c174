// Reads the arrays that packing.py wrote. Returns a function from an array's place to its numbers.
async function unpack({ arrays, bytes }) {
  const text = atob(bytes);
  const zipped = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) zipped[i] = text.charCodeAt(i);
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  let start = 0;
  const unpacked = arrays.map(([length, low, step]) => {
    const numbers = new Float64Array(length);
    for (let i = 0, steps = 0; i < length; i++) {
      let folded = 0;
      for (let byte = 0; byte < 4; byte++) folded |= planes[start + byte * length + i] << (8 * byte);
      steps += (folded >>> 1) ^ -(folded & 1);
      numbers[i] = steps ? low + (steps - 1) * step : NaN;
    }
    start += 4 * length;
    return numbers;
  });
  return (place) => unpacked[place];
}
