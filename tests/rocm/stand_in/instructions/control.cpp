// Branches, barriers, the execution mask, clocks and hardware registers.
#include "../device/device.h"
#include "arithmetic.h"

namespace {

enum HardwareRegister { MODE = 1, HW_ID = 4, XCC_ID = 20, HW_ID1 = 23, SHADER_CYCLES = 29, SHADER_CYCLES_HI = 30 };

template <class Condition> void define_branch(const std::string& name, Condition) {
  const Execute execute = [](Wave& wave, const Instruction& instruction) {
    if (Condition()(wave)) wave.pc += 4 * instruction.immediate;
  };
  define(name, {execute, Type::none, {Type::b16}});
}

void define_jumps() {
  define_branch("s_branch", [](Wave&) { return true; });
  define_branch("s_cbranch_scc0", [](Wave& wave) { return !wave.scc; });
  define_branch("s_cbranch_scc1", [](Wave& wave) { return wave.scc; });
  define_branch("s_cbranch_vccz", [](Wave& wave) { return wave.mask(VCC) == 0; });
  define_branch("s_cbranch_vccnz", [](Wave& wave) { return wave.mask(VCC) != 0; });
  define_branch("s_cbranch_execz", [](Wave& wave) { return wave.mask(EXEC) == 0; });
  define_branch("s_cbranch_execnz", [](Wave& wave) { return wave.mask(EXEC) != 0; });

  const Execute swap_pc = [](Wave& wave, const Instruction& instruction) {
    const u64 next = wave.read(instruction.sources[0]);
    wave.write(instruction.result, std::exchange(wave.pc, next));
  };
  const Execute get_pc = [](Wave& wave, const Instruction& instruction) { wave.write(instruction.result, wave.pc); };
  define("s_swappc_b64", {swap_pc, Type::b64, {Type::b64}});
  define("s_setpc_b64", {swap_pc, Type::none, {Type::b64}});
  define("s_getpc_b64", {get_pc, Type::b64});
}

template <Wave::State STATE> void enter(Wave& wave, const Instruction&) { wave.state = STATE; }

void define_states() {
  define("s_endpgm", {enter<Wave::State::ended>});
  define("s_barrier", {enter<Wave::State::at_barrier>});
  define("s_barrier_wait", {enter<Wave::State::at_barrier>, Type::none, {Type::b16}});
  define("s_sleep", {enter<Wave::State::asleep>, Type::none, {Type::b16}});
  const Execute trap = [](Wave&, const Instruction&) { throw Trap(); };
  define("s_trap s_sethalt", {trap, Type::none, {Type::b16}});
  define("s_sendmsg_rtn_b32(MSG_RTN_GET_DOORBELL)", {trap, Type::b32});  // how a trap begins on gfx11
}

template <class T, class Function> void define_save_exec(const std::string& names, Function) {
  const Execute execute = [](Wave& wave, const Instruction& instruction) {
    Operand exec = instruction.result;
    exec.file = Operand::File::scalar;
    exec.index = EXEC;
    const T old = wave.read(exec), now = Function()(T(wave.read(instruction.sources[0])), old);
    wave.write(instruction.result, old);
    wave.write(exec, now);
    wave.scc = now != 0;
  };
  define(typed<T>(names, "saveexec_b"), {execute, type_of<T>, {type_of<T>}});
}

template <class T> void define_masking() {
  define_save_exec<T>("s_and_#", [](T a, T exec) { return a & exec; });
  define_save_exec<T>("s_or_#", [](T a, T exec) { return a | exec; });
  define_save_exec<T>("s_xor_#", [](T a, T exec) { return a ^ exec; });
  define_save_exec<T>("s_andn2_# s_and_not1_#", [](T a, T exec) { return a & ~exec; });
  define_save_exec<T>("s_orn2_# s_or_not1_#", [](T a, T exec) { return a | ~exec; });
}

// The four CUs are spread over two fields, so that code which reads only one of them finds only two.
u32 hardware_register(const Wave& wave, int number) {
  const Target& target = wave.device->target;
  const u32 unit = wave.compute_unit % 2, pair = wave.compute_unit / 2;
  const bool has_dies = target.name == "gfx942";
  const u64 now = wave.device->clock_ticks;
  if (number == MODE) return wave.float_mode;
  if (number == HW_ID && !target.is_rdna()) return unit << 8 | (has_dies ? 0 : pair << 13);  // CU_ID, SE_ID
  if (number == XCC_ID && has_dies) return pair;
  if (number == HW_ID1 && target.is_rdna()) return unit << 8 | pair << 10;  // SIMD_ID, WGP_ID
  if (number == SHADER_CYCLES && target.generation == 11) return bit_field(now, 0, 20);
  if (number == SHADER_CYCLES && target.generation == 12) return now;
  if (number == SHADER_CYCLES_HI && target.generation == 12) return now >> 32;
  stop_at_unknown("hardware register " + std::to_string(number) + " on " + target.name);
}

struct RegisterField {
  int number, first, count;

  explicit RegisterField(u32 immediate)
      : number(bit_field(immediate, 0, 6)), first(bit_field(immediate, 6, 5)), count(bit_field(immediate, 11, 5) + 1) {}
};

void get_register(Wave& wave, const Instruction& instruction) {
  const RegisterField field(instruction.immediate);
  wave.write(instruction.result, bit_field(hardware_register(wave, field.number), field.first, field.count));
}

void set_register(Wave& wave, const Instruction& instruction) {
  const RegisterField field(instruction.immediate);
  const u32 changed = low_bits(field.count) << field.first;
  if (field.number != MODE || changed & ~Wave::DENORMAL_BITS) stop_at_unknown("the instruction " + instruction.text);
  wave.float_mode = (wave.float_mode & ~changed) | (wave.read(instruction.sources[0]) << field.first & changed);
}

void define_registers() {
  define("s_getreg_b32", {get_register, Type::b32});
  define("s_setreg_b32 s_setreg_imm32_b32", {set_register, Type::none, {Type::b32}});
  const Execute set_denormals = [](Wave& wave, const Instruction& instruction) {
    wave.float_mode = instruction.immediate << 4 & Wave::DENORMAL_BITS;
  };
  define("s_denorm_mode", {set_denormals, Type::none, {Type::b16}});
  const Execute read_clock = [](Wave& wave, const Instruction& instruction) {
    wave.write(instruction.result, wave.device->clock_ticks);
  };
  define("s_memtime s_memrealtime s_sendmsg_rtn_b64(MSG_RTN_GET_REALTIME)", {read_clock, Type::b64});
}

// An array in registers. gfx9 shifts the operands of whatever lies between "on" and "off"; RDNA has special moves.
void define_indexing() {
  const Execute turn_on = [](Wave& wave, const Instruction& instruction) {
    wave.indexed_operands = bit_field(instruction.immediate, 8, 4);
    wave.scalars[M0] = u8(wave.read(instruction.sources[0]));
  };
  define("s_set_gpr_idx_on", {turn_on, Type::none, {Type::b32}});
  define("s_set_gpr_idx_off", {[](Wave& wave, const Instruction&) { wave.indexed_operands = 0; }});

  const Execute move_from = [](Wave& wave, const Instruction& instruction) {
    Register room;
    wave.write_lanes(instruction.result, 0, wave.read_lanes(wave.indexed(instruction.sources[0]), 0, room));
  };
  const Execute move_to = [](Wave& wave, const Instruction& instruction) {
    Register room;
    wave.write_lanes(wave.indexed(instruction.result), 0, wave.read_lanes(instruction.sources[0], 0, room));
  };
  define("v_movrels_b32", {move_from, Type::b32, {Type::b32}});
  define("v_movreld_b32", {move_to, Type::b32, {Type::b32}});
}

}  // namespace

void define_control() {
  define_jumps();
  define_states();
  define_masking<u32>();
  define_masking<u64>();
  define_registers();
  define_indexing();
}
