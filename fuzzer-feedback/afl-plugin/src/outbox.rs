//! The buffer in which AFL++ gets the plugin's inputs.
//!
//! AFL++ 4.40c's FrameShift writes the size fields of the current entry into any mutator's output,
//! even past its end. So the buffer is as long as any entry, and those writes are undone.

#[derive(Default)]
pub struct Outbox {
    buffer: Vec<u8>,
    input: Vec<u8>,
}

impl Outbox {
    /// Returns the buffer, which has room for `max_len` bytes, and the length of what it holds.
    pub fn lend(&mut self, input: &[u8], max_len: usize) -> (*mut u8, usize) {
        input[..input.len().min(max_len)].clone_into(&mut self.input);
        self.buffer.resize(max_len, 0);
        self.fill();
        (self.buffer.as_mut_ptr(), self.input.len())
    }

    /// Call with the buffer of each run, before it is read.
    pub fn restore(&mut self, buffer: *const u8) {
        if buffer == self.buffer.as_ptr() {
            self.fill();
        }
    }

    fn fill(&mut self) {
        self.buffer[..self.input.len()].copy_from_slice(&self.input);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn afl_may_write_anywhere_in_the_buffer_and_the_input_still_runs() {
        let mut outbox = Outbox::default();
        let (buffer, len) = outbox.lend(b"abc", 8);
        assert_eq!((len, outbox.buffer.len()), (3, 8));
        outbox.buffer.fill(b'.');
        outbox.restore(b"another".as_ptr());
        assert_eq!(outbox.buffer, b"........");
        outbox.restore(buffer);
        assert_eq!(outbox.buffer, b"abc.....");
        assert_eq!(outbox.lend(b"longer than the most", 8), (buffer, 8));
    }
}
