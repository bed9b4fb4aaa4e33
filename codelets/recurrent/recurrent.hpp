#pragma once

#include "yoke/codelets/recurrent/gate_functions.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// One unit's entries in a row that holds each gate's units side by side.
template <class T>
struct Gates {
  T* first;
  Index units;

  YOKE_HOST_DEVICE T& operator[](int gate) const { return first[gate * units]; }
};

// A cell is one step of one unit. `forward` turns the input's share of each gate into the gate's value, given the
// previous output's share and its bias. It updates `state`, leaves in `kept` one more value for `backward`, and returns
// the output. `backward` writes the gradients of both shares and updates that of the state.

/// The gates are input, forget, candidate and output. The state is c, and the c before the step is kept.
struct LstmCell {
  static constexpr auto forward_name = "lstm_forward", backward_name = "lstm_backward";
  static constexpr int gates = 4;
  static constexpr bool shares_have_one_gradient = true;

  template <class T>
  YOKE_HOST_DEVICE static T forward(Gates<T> gate, Gates<const T> share, Gates<const T> bias, T& state, T& kept) {
    const T i = gate_value(gate[0] + share[0] + bias[0]), f = gate_value(gate[1] + share[1] + bias[1]);
    const T g = std::tanh(gate[2] + share[2] + bias[2]), o = gate_value(gate[3] + share[3] + bias[3]);
    const T before = state, c = f * before + i * g;
    gate[0] = i, gate[1] = f, gate[2] = g, gate[3] = o;
    kept = before, state = c;
    return o * std::tanh(c);
  }

  template <class T>
  YOKE_HOST_DEVICE static void backward(Gates<const T> gate, T kept, T, T dh, T& d_state, Gates<T> d_input, Gates<T>) {
    const T i = gate[0], f = gate[1], g = gate[2], o = gate[3];
    const T squashed = std::tanh(f * kept + i * g), dc = d_state + dh * o * (1 - squashed * squashed);
    d_input[0] = dc * g * i * (1 - i);
    d_input[1] = dc * kept * f * (1 - f);
    d_input[2] = dc * i * (1 - g * g);
    d_input[3] = dh * squashed * o * (1 - o);
    d_state = dc * f;
  }
};

/// The gates are reset, update and candidate. The state is the output, and its share of the candidate is kept.
struct GruCell {
  static constexpr auto forward_name = "gru_forward", backward_name = "gru_backward";
  static constexpr int gates = 3;
  static constexpr bool shares_have_one_gradient = false;

  template <class T>
  YOKE_HOST_DEVICE static T forward(Gates<T> gate, Gates<const T> share, Gates<const T> bias, T& state, T& kept) {
    const T r = gate_value(gate[0] + share[0] + bias[0]), z = gate_value(gate[1] + share[1] + bias[1]);
    const T recalled = share[2] + bias[2], n = std::tanh(gate[2] + r * recalled), h = n + z * (state - n);
    gate[0] = r, gate[1] = z, gate[2] = n;
    kept = recalled, state = h;
    return h;
  }

  template <class T>
  YOKE_HOST_DEVICE static void backward(Gates<const T> gate, T kept, T previous, T dh, T& d_state, Gates<T> d_input,
                                        Gates<T> d_share) {
    const T r = gate[0], z = gate[1], n = gate[2];
    const T total = dh + d_state, dn = total * (1 - z) * (1 - n * n);
    d_input[0] = d_share[0] = dn * kept * r * (1 - r);
    d_input[1] = d_share[1] = total * (previous - n) * z * (1 - z);
    d_input[2] = dn;
    d_share[2] = dn * r;
    d_state = total * z;
  }
};

/// Runs a cell over x [samples, steps, features], from a state of zeros. `h` is every step's output, zero in the
/// padding, and `last` the last valid step's. `gates` and `kept` are for the backward pass. `lengths` and `last` are
/// optional.
template <class T, class Cell>
struct RecurrentForward {
  static constexpr auto name = Cell::forward_name;

  template <class WorkerContext>
  static void body(WorkerContext&, In<T, 3> x, In<std::int32_t> lengths, In<T, 2> w_ih, In<T, 2> w_hh, In<T> b_ih,
                   In<T> b_hh, Out<T, 2> gates, Out<T, 2> kept, Out<T, 2> h, Out<T, 2> last, Precision precision);
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// `dy` is the gradient of `h` if `every_step`, and otherwise that of `last`. `lengths` and `dx` are optional.
template <class T, class Cell>
struct RecurrentBackward {
  static constexpr auto name = Cell::backward_name;

  template <class WorkerContext>
  static void body(WorkerContext&, In<T, 3> x, In<std::int32_t> lengths, In<T, 2> w_ih, In<T, 2> w_hh, In<T, 2> gates,
                   In<T, 2> kept, In<T, 2> h, In<T, 2> dy, Out<T, 2> dx, Out<T, 2> dw_ih, Out<T, 2> dw_hh, Out<T> db_ih,
                   Out<T> db_hh, bool every_step, Precision precision);
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

}  // namespace yoke::detail
