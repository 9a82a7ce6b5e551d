// A part of weft/notebook.hpp, for xeus-cling alone.
//
// When a cell does not compile, cling takes back what it declared, and with it parts of templates that were there
// before, such as std::true_type::value. After one typo, hardly any cell compiles again. So each cell is first compiled
// in a forked copy of the kernel, which exits before any of the cell runs. The kernel itself sees only cells that
// compile.
#pragma once

#ifdef __CLING__

#include <cling/Interpreter/Interpreter.h>
#include <cling/Interpreter/InterpreterCallbacks.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>

// The kernel's header would include that of its command lines, which needs a package that is not installed with it.
#define XCPP_OPTIONS_HPP
#include <xeus-cling/xinterpreter.hpp>

#include "weft/display/cells.hpp"

namespace weft::detail {

// cling is built without RTTI. A class derived from one of cling's links against this type_info, but never reads it.
__attribute__((used)) inline void* no_type_information[2] asm("_ZTIN5cling20InterpreterCallbacksE") = {};

// The kernel's hook for a cell is a preamble, as its magics are. The list of preambles is private, as are the two
// members that running a cell needs. An explicit instantiation may name private members.
struct KernelMembers {
  xcpp::xpreamble_manager xcpp::interpreter::*preambles;
  nlohmann::json (xeus::xinterpreter::*execute)(int, const std::string&, bool, bool, nlohmann::json, bool);
  int xeus::xinterpreter::*execution_count;
};
inline KernelMembers kernel_members();
template <auto preambles, auto execute, auto count>
struct NamedMembers {
  friend KernelMembers kernel_members() { return {preambles, execute, count}; }
};
template struct NamedMembers<&xcpp::interpreter::preamble_manager, &xeus::xinterpreter::execute_request_impl,
                             &xeus::xinterpreter::m_execution_count>;

class CellRunner : public xcpp::xpreamble {
 public:
  static bool install() {
    auto* runner = new CellRunner;  // the kernel owns it
    runner->pattern = every_cell();
    (kernel().*kernel_members().preambles).register_preamble("weft", runner);
    return true;
  }

  xcpp::xpreamble* clone() const override { return new CellRunner(*this); }

  void apply(const std::string& code, nlohmann::json& reply) override try {
    const std::string errors = compile_errors(code);
    if (errors.empty()) return run_cell(code, [&] { return (reply = execute(code)).at("status") == "ok"; });
    kernel().publish_stream("stderr", errors);
    reply = error_reply("Compile Error", "nothing in this cell has run");
  } catch (const std::exception& error) {
    // Such as an error whose message is not UTF-8. The kernel would leave the cell waiting for ever.
    reply = error_reply("Error", std::string("the cell's outcome cannot be shown: ") + error.what());
  }

 private:
  using Json = nlohmann::json;

  static xcpp::interpreter& kernel() { return static_cast<xcpp::interpreter&>(xeus::get_interpreter()); }
  static std::regex every_cell() { return std::regex("^"); }

  // Runs the cell as the kernel would without this preamble.
  Json execute(const std::string& code) {
    struct RestorePattern {
      std::regex& pattern;
      ~RestorePattern() { pattern = every_cell(); }
    } restore{pattern = std::regex()};
    xeus::xinterpreter& base = kernel();
    return (base.*kernel_members().execute)(base.*kernel_members().execution_count, code, false, true, Json(), true);
  }

  // Ends the forked process before any of the cell runs, and writes to the pipe only if the cell does not compile.
  struct CompileOnly : cling::InterpreterCallbacks {
    explicit CompileOnly(int pipe) : InterpreterCallbacks(cling::runtime::gCling), pipe(pipe) {}

    // After an error in the body of a template, cling would run the cell all the same.
    void* EnteringUserCode() override { leave(has_error()); }
    // Only the start of a line is matched, since a warning quotes source code, which may itself contain "error:".
    bool has_error() const {
      std::istringstream lines(messages.str());
      int matched = 0;
      for (std::string line; matched == 0 && std::getline(lines, line);) {
        std::sscanf(line.c_str(), "%*[^:\"]:%*d:%*d: error:%n", &matched);
      }
      return matched > 0;
    }
    [[noreturn]] void leave(bool failed) const {
      const std::string text = failed ? messages.str() + '\n' : "";
      _exit(write(pipe, text.data(), text.size()) < 0);
    }

    int pipe;
    std::ostringstream messages;
  };

  [[noreturn]] void compile_in_copy(const std::string& code, int pipe) noexcept {
    for (const int number : {SIGSEGV, SIGINT, SIGALRM}) std::signal(number, SIG_DFL);
    std::atexit([] { _exit(0); });
    alarm(120);
    auto* callbacks = new CompileOnly(pipe);
    cling::runtime::gCling->setCallbacks(std::unique_ptr<cling::InterpreterCallbacks>(callbacks));
    std::cerr.rdbuf(callbacks->messages.rdbuf());
    kernel().register_publisher({});
    callbacks->leave(execute(code).at("status") != "ok");
  }

  // The compiler's messages. They are empty if the cell compiles, or if the trial cannot be run.
  std::string compile_errors(const std::string& code) {
    int ends[2];
    if (pipe(ends) != 0) return "";
    const pid_t child = fork();
    if (child == 0) compile_in_copy(code, ends[1]);
    close(ends[1]);
    std::string text;
    char bytes[4096];
    for (ssize_t count = 0; (count = read(ends[0], bytes, sizeof bytes)) > 0 || (count < 0 && errno == EINTR);) {
      text.append(bytes, std::max<ssize_t>(count, 0));
    }
    close(ends[0]);
    int status = 0;
    if (child > 0) waitpid(child, &status, 0);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGSEGV) return text;
    return "This cell would crash the compiler. If its last declaration holds a lambda, add a statement.\n";
  }

  static Json error_reply(const std::string& name, const std::string& value) {
    kernel().publish_execution_error(name, value, {name + ": " + value});
    Json reply;
    reply["status"] = "error";
    reply["ename"] = name;
    reply["evalue"] = value;
    reply["traceback"][0] = name + ": " + value;
    return reply;
  }
};

}  // namespace weft::detail

#endif
