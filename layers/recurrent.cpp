#include "yoke/layers/recurrent.hpp"

#include <fmt/core.h>

#include "yoke/codelets/recurrent/gated_scan.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

Shape checked_output(const Setup& setup, int units, bool return_sequences) {
  Setup::require_at_least("units", units, 1);
  const Shape& input = setup.input();
  if (input.rank() != 2) {
    throw InputError(fmt::format(
        "it takes sequences, [steps,features], but its input is {}; put a reshape layer before it{}", to_string(input),
        input.rank() == 1 ? ", or set 'return_sequences' on the recurrent layer that feeds it" : ""));
  }
  return return_sequences ? Shape{input[0], units} : Shape{units};
}

template <class Cell>
Shape set_up_cell(Setup& setup, int units, bool return_sequences) {
  const Shape output = checked_output(setup, units, return_sequences);
  const Index width = Index{Cell::gates} * units;
  const Init init = Init::for_fan_in(units);
  setup.parameter("weight_ih_l0", {width, setup.features()}, init);
  setup.parameter("weight_hh_l0", {width, units}, init);
  setup.parameter("bias_ih_l0", {width}, init);
  setup.parameter("bias_hh_l0", {width}, init);
  return output;
}

template <class Cell>
Recorded record_cell(Pass& pass, const Tensor& x, Index units, bool return_sequences) {
  const Index samples = x.shape()[0], steps = x.shape()[1];
  const Tensor& lengths = pass.lengths();
  const Tensor w_ih = pass.parameter("weight_ih_l0"), w_hh = pass.parameter("weight_hh_l0");
  const Tensor gates = pass.temporary({samples, steps, Cell::gates * units});
  const Tensor h = pass.temporary({samples, steps, units}), kept = pass.like(h);
  const Tensor last = return_sequences ? Tensor() : pass.output();
  pass.call<detail::RecurrentForward, Cell>(x, lengths, w_ih, w_hh, pass.parameter("bias_ih_l0"),
                                            pass.parameter("bias_hh_l0"), gates, kept, h, last, pass.precision());
  return {return_sequences ? h : last, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.input_gradient(x);
            back.call<detail::RecurrentBackward, Cell>(x, lengths, w_ih, w_hh, gates, kept, h, dy, dx,
                                                       back.gradient("weight_ih_l0"), back.gradient("weight_hh_l0"),
                                                       back.gradient("bias_ih_l0"), back.gradient("bias_hh_l0"),
                                                       return_sequences, back.precision());
            return dx;
          }};
}

}  // namespace

Shape Lstm::set_up(Setup& setup) const { return set_up_cell<detail::LstmCell>(setup, units, return_sequences); }

Recorded Lstm::record(Pass& pass, const Tensor& x) const {
  return record_cell<detail::LstmCell>(pass, x, units, return_sequences);
}

Shape Gru::set_up(Setup& setup) const { return set_up_cell<detail::GruCell>(setup, units, return_sequences); }

Recorded Gru::record(Pass& pass, const Tensor& x) const {
  return record_cell<detail::GruCell>(pass, x, units, return_sequences);
}

Shape GatedScan::set_up(Setup& setup) const {
  const Shape output = checked_output(setup, units, return_sequences);
  if (const Index needed = Index{3} * units; setup.features() != needed) {
    throw InputError(
        fmt::format("{0} units take [steps,{1}], holding a, f and o, but its input is {2}; put a dense "
                    "layer of {1} units before it",
                    units, needed, to_string(setup.input())));
  }
  return output;
}

Recorded GatedScan::record(Pass& pass, const Tensor& x) const {
  const Tensor& lengths = pass.lengths();
  const Tensor y = pass.output();
  pass.call<detail::GatedScanForward>(x, lengths, y, return_sequences);
  return {y, [x, lengths, every_step = return_sequences](Pass& back, const Tensor& dy) {
            Tensor dx = back.like(x);
            back.call<detail::GatedScanBackward>(x, lengths, dy, dx, every_step);
            return dx;
          }};
}

}  // namespace yoke
