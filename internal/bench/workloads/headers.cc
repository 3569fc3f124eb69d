// Gives the compiler a few seconds of real work.
#include <iostream>
#include <regex>
#include <string>

int main() {
	std::string line;
	while (std::getline(std::cin, line)) std::cout << std::regex_replace(line, std::regex("a+"), "b");
}
