#pragma once

#include <weft/weft.hpp>

#include <functional>
#include <iostream>
#include <string>
#include <vector>

// Calls run(0), run(1), ..., each with its number as the seed. Prints each score, and then their mean.
inline void report_runs(int runs, const std::string& score_name, const std::function<double(int)>& run) {
  if (runs < 1) throw weft::ValueError("the number of runs must be at least 1, not " + std::to_string(runs));
  std::vector<double> scores;
  for (int number = 0; number < runs; ++number) {
    weft::seed(number);
    scores.push_back(run(number));
    std::cout << "run " << number << ": " << score_name << ' ' << scores.back() << std::endl;
  }
  const weft::GpuArray all = weft::array(scores);
  std::cout << "mean " << score_name << ' ' << weft::mean(all).item<double>() << ", standard deviation "
            << weft::std(all).item<double>() << '\n';
}
