// Fits a network u(t) to the equation of a damped oscillator, u'' + u' + 9.25 u = 0, with u(0) = 1 and u'(0) = -0.5.
// The loss holds second derivatives in t, so its gradient in the weights is a third derivative.
#include <weft/weft.hpp>

#include <cmath>
#include <iostream>

using namespace weft;

// Each output depends on its own time alone, so the gradient of their sum holds every derivative.
UnaryFunction derivative(const UnaryFunction& f) {
  return [f](const GpuArray& t) { return grad([&](const GpuArray& at) { return sum(f(at)); }, t); };
}

int main() try {
  seed(0);
  const nn::Chain network{nn::Linear(1, 32), weft::tanh, nn::Linear(32, 32), weft::tanh, nn::Linear(32, 1)};
  // This form meets both initial conditions, whatever the network gives.
  const UnaryFunction u = [&](const GpuArray& t) { return 1 - 0.5 * t + square(t) * network(t - 1); };
  const UnaryFunction velocity = derivative(u), acceleration = derivative(velocity);

  const GpuArray t = unsqueeze(linspace(0, 2, 48), 1);
  const int steps = 2000;
  nn::Adam adam(network.parameters());
  Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    Tape tape;
    const GpuArray loss = mean(square(acceleration(t) + velocity(t) + 9.25 * u(t)));
    adam.set_lr(0.01 * std::pow(0.01, static_cast<double>(step) / steps));
    adam.step(tape.gradients(loss));
    progress.step({{"loss", loss}});
  }

  const GpuArray unseen = unsqueeze(linspace(0, 2, 500), 1), exact = exp(-0.5 * unseen) * cos(3 * unseen);
  const auto error = max(abs(u(unseen) - exact)).item<double>();
  std::cout << "largest error against the exact solution " << error << '\n';
  return error < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
