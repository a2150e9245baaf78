//! Takes a trapped system call to the worker's own code, and spares the C library's next trap there.
//!
//! A trap costs many times what a call does. So its instruction is replaced by a jump, where that
//! takes no guess about the code around it. A site that is left alone only goes on trapping.

use crate::sync::Setting;
use crate::sys::{self, PAGE, poke, round_down, view};
use crate::{loader, threads};
use core::arch::naked_asm;
use core::ffi::c_long;
use core::ops::Range;
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE, REG_RAX, REG_RCX, REG_RIP};

const SYSCALL: [u8; 2] = [0x0F, 0x05];
const MOVE_TO_EAX: u8 = 0xB8;
const JUMP: u8 = 0xE9;
const SHORT_JUMP: u8 = 0xEB;
/// Its last five bytes are an address that is never used, so they can hold a jump.
const LONG_NOP: [u8; 8] = [0x0F, 0x1F, 0x84, 0, 0, 0, 0, 0];
const JUMP_BYTES: usize = 5;
const STACK_BYTES: usize = 64 << 10;
const STUB_BYTES: usize = 32;

/// Takes a call's number and arguments, and returns its result.
pub type Handler = fn(c_long, [usize; 6]) -> isize;

static HANDLER: Setting<Handler> = Setting::new(|_, _| -libc::ENOSYS as isize);

/// Where the handler can run on the program's own stack: the main one, and that for signals.
static ROOMY: Setting<[[usize; 2]; 2]> = Setting::new([[0; 2]; 2]);
/// The top of a stack for elsewhere, since a coroutine's may have no room. The second is 0 while it is in use.
static SPARE_STACK: Setting<[usize; 2]> = Setting::new([0; 2]);

pub struct Detours {
    library_code: Range<usize>,
    /// What is left of a page for stubs.
    free: Range<usize>,
    has_avx: bool,
}

impl Detours {
    /// Before the snapshot is taken.
    pub fn new(handler: Handler, signal_stack: &libc::stack_t) -> Option<Self> {
        HANDLER.set(handler);
        let (main, for_signals) = (threads::main_stack(), signal_stack.ss_sp as usize);
        ROOMY.set([
            [main.start + STACK_BYTES, main.end],
            [for_signals, for_signals + signal_stack.ss_size],
        ]);
        SPARE_STACK.set([sys::reserve(STACK_BYTES)? + STACK_BYTES; 2]);
        let (inside, mut library_code) = (real!(_Fork as fn()) as usize, 0..0);
        loader::for_each(|file| {
            if let Some(segment) = file.segment_at(inside) {
                let start = file.base + segment.p_vaddr as usize;
                library_code = start..start + segment.p_memsz as usize;
            }
        });
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let stubs = sys::map(PAGE, PROT_READ | PROT_EXEC, flags, -1);
        let is_near = |page: &usize| page.abs_diff(inside) < i32::MAX as usize / 2;
        let free = stubs.filter(is_near).map_or(0..0, |page| page..page + PAGE);
        Some(Self { library_code, free, has_avx: memrezz_abi::cpu::has_avx() })
    }

    /// The program goes on in the handler, with its own signal mask.
    pub fn take(&mut self, context: &mut libc::ucontext_t) {
        let registers = &mut context.uc_mcontext.gregs;
        let (number, next) = (registers[REG_RAX as usize], registers[REG_RIP as usize]);
        let is_in_library = self.library_code.contains(&(next as usize));
        if is_in_library {
            self.patch(next as usize - SYSCALL.len(), number as u32);
        }
        let needs_more = !is_in_library && self.has_avx;
        registers[REG_RCX as usize] = next;
        registers[REG_RIP as usize] =
            if needs_more { enter_with_avx as *const () } else { enter as *const () } as i64;
    }

    fn patch(&mut self, site: usize, number: u32) -> Option<()> {
        let (next, stub) =
            (site + SYSCALL.len(), Some(self.free.start).filter(|_| !self.free.is_empty())?);
        let reach = next.saturating_sub(120).max(self.library_code.start)
            ..self.library_code.end.min(next + 120);
        let detour = Detour::find(view(reach.start, reach.len()), site - reach.start, number)?;
        let mut code = [0x90; STUB_BYTES];
        if detour.sets_number {
            code[0] = MOVE_TO_EAX;
            code[1..5].copy_from_slice(&number.to_le_bytes());
        }
        // mov rcx, next; mov r11, enter; jmp r11. The call would overwrite both.
        let rest: [&[u8]; 5] = [
            &[0x48, 0xB9],
            &next.to_le_bytes(),
            &[0x49, 0xBB],
            &(enter as *const () as usize).to_le_bytes(),
            &[0x41, 0xFF, 0xE3],
        ];
        code[5..].iter_mut().zip(rest.into_iter().flatten()).for_each(|(to, &byte)| *to = byte);
        write_code(stub..stub + STUB_BYTES, || poke(stub, code))?;
        self.free.start += STUB_BYTES;

        let jump = reach.start + detour.jump;
        write_code(reach, || {
            poke(jump, JUMP);
            poke(jump + 1, stub.wrapping_sub(jump + JUMP_BYTES) as u32);
            if !detour.sets_number {
                poke(site, [SHORT_JUMP, jump.wrapping_sub(next) as u8]);
            }
        })
    }
}

/// Where the jump to a stub fits.
#[derive(Debug, PartialEq)]
struct Detour {
    jump: usize,
    /// It replaces the instruction that does, rather than lying in padding.
    sets_number: bool,
}

impl Detour {
    fn find(code: &[u8], site: usize, number: u32) -> Option<Self> {
        const TO_R8: u8 = 0x41;
        let (before, after) = code.split_at_checked(site)?;
        after.starts_with(&SYSCALL).then_some(())?;
        match *before {
            [.., prefix, MOVE_TO_EAX, a, b, c, d]
                if prefix != TO_R8 && [a, b, c, d] == number.to_le_bytes() =>
            {
                Some(Self { jump: site - JUMP_BYTES, sets_number: true })
            }
            _ => {
                let padding = code.array_windows().position(|it| *it == LONG_NOP)?;
                Some(Self { jump: padding + LONG_NOP.len() - JUMP_BYTES, sets_number: false })
            }
        }
    }
}

fn write_code(bytes: Range<usize>, write: impl FnOnce()) -> Option<()> {
    let pages = round_down(bytes.start, PAGE)..sys::round_up(bytes.end, PAGE);
    sys::protect(pages.clone(), PROT_READ | PROT_WRITE | PROT_EXEC).then(write)?;
    sys::protect(pages, PROT_READ | PROT_EXEC).then_some(())
}

extern "C" fn dispatch(number: c_long, arguments: &[usize; 6]) -> isize {
    (*HANDLER)(number, *arguments)
}

/// Defines a stand-in for the `syscall` instruction, which goes on at `rcx`.
macro_rules! entry {
    ($name:ident, $move:literal, $register:literal, $bytes:literal) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".cfi_def_cfa rsp, 0",
                ".cfi_register rip, rcx",
                "mov r11, rsp",
                ".cfi_def_cfa_register r11",
                ".irp range, 0, 16",
                "cmp rsp, [rip + {roomy} + \\range]",
                "jb 2f",
                "cmp rsp, [rip + {roomy} + \\range + 8]",
                "jbe 3f",
                "2:",
                ".endr",
                "cmp qword ptr [rip + {spare} + 8], 0",
                "je 3f",
                "mov qword ptr [rip + {spare} + 8], 0",
                "mov rsp, [rip + {spare}]",
                "3: lea rsp, [rsp - 128]", // The red zone.
                ".irp register, r11, rcx, rbp",
                "push \\register",
                ".endr",
                "mov rbp, rsp",
                // The caller's rbp, rip and rsp lie at rbp.
                ".cfi_escape 0x10, 6, 2, 0x76, 0",
                ".cfi_escape 0x10, 16, 2, 0x76, 8",
                ".cfi_escape 0x0F, 3, 0x76, 16, 0x06",
                ".irp register, r9, r8, r10, rdx, rsi, rdi",
                "push \\register",
                ".endr",
                "mov rdi, rax",
                "mov rsi, rsp",
                concat!("sub rsp, 16 * ", $bytes),
                "and rsp, -16",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                concat!($move, " [rsp + \\n * ", $bytes, "], ", $register, "\\n"),
                ".endr",
                "call {dispatch}",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                concat!($move, " ", $register, "\\n, [rsp + \\n * ", $bytes, "]"),
                ".endr",
                "lea rsp, [rbp - 48]",
                ".irp register, rdi, rsi, rdx, r10, r8, r9",
                "pop \\register",
                ".endr",
                "lea r11, [rbp + 24 + 128]",
                "mov rcx, [rbp + 8]",
                "pop rbp",
                ".cfi_restore rbp",
                ".cfi_register rip, rcx",
                ".cfi_escape 0x0F, 3, 0x77, 8, 0x06",
                "mov rsp, [rsp + 8]",
                ".cfi_def_cfa rsp, 0",
                "cmp r11, [rip + {spare}]",
                "jne 4f",
                "mov [rip + {spare} + 8], r11",
                "4:",
                "jmp rcx",
                ".cfi_endproc",
                dispatch = sym dispatch,
                roomy = sym ROOMY,
                spare = sym SPARE_STACK,
            )
        }
    };
}

entry!(enter, "movups", "xmm", 16);
entry!(enter_with_avx, "vmovups", "ymm", 32);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_replaces_the_calls_own_number_or_else_hides_in_padding() {
        let numbered = [0x90, 0xB8, 3, 0, 0, 0, 0x0F, 0x05];
        assert_eq!(Detour::find(&numbered, 6, 3), Some(Detour { jump: 1, sets_number: true }));
        assert_eq!(Detour::find(&numbered, 6, 4), None);
        let other_register = [&[0x41], &numbered[1..], &[0xC3, 0x66], &LONG_NOP].concat();
        assert_eq!(
            Detour::find(&other_register, 6, 3),
            Some(Detour { jump: 13, sets_number: false })
        );
    }
}
