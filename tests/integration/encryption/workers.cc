// Threads throw through templates, which spread the code and the unwinding data over many pages.
#include <future>
#include <iostream>
#include <regex>
#include <vector>

static std::string classify(int number) {
    if (!std::regex_match(std::to_string(number), std::regex("[0-9]*[^37]")))
        throw std::domain_error("unlucky " + std::to_string(number));
    return "fine";
}

int main() {
    std::vector<std::future<std::string>> answers;
    for (int number = 0; number < 16; number++)
        answers.push_back(std::async(std::launch::async, classify, number));
    for (auto &answer : answers)
        try {
            std::cout << answer.get() << '\n';
        } catch (const std::exception &error) {
            std::cout << error.what() << '\n';
        }
}
