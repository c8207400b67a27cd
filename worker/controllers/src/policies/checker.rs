//! Works out the type of an expression, and notes what does not fit. In doubt it says nothing, and notes a gap.

use bulkhead_support::stack::on_large_stack;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SourceInfo, operators,
};
use cel::parser::Parser;

use super::functions::{self, Verdict};
use super::types::Type;

/// Beyond these an expression is not judged. Parser and checker recurse.
const LONGEST: usize = 16 << 10;
const DEEPEST_SYNTAX: u16 = 32;
const DEEPEST_TREE: usize = 100;
/// Nodes are numbered in turn. Even dropping a tree recurses.
const MOST_NODES: u64 = 4000;

/// For one expression and kind, and the characters of its line that are quoted on either side. A status must fit in etcd.
const MOST_ERRORS: usize = 5;
const QUOTED: usize = 100;

pub struct Checker<'a> {
    /// The innermost last.
    names: Vec<(String, Type<'a>)>,
    /// By the id of their node.
    errors: Vec<(u64, String)>,
    depth: usize,
    /// Why something could not be judged.
    pub gap: Option<String>,
}

impl<'a> Checker<'a> {
    pub fn new(object: Type<'a>, params: Type<'a>) -> Self {
        let names = [("object", object.clone()), ("oldObject", object), ("params", params)];
        let names = names.map(|(name, its_type)| (name.to_owned(), its_type)).into();
        Self { names, errors: Vec::new(), depth: 0, gap: None }
    }

    /// In the layout of CEL's own errors.
    pub fn errors_in(&mut self, expression: &str) -> Vec<String> {
        let Some((tree, source)) = self.parse(expression) else { return Vec::new() };
        self.type_of(&tree);
        let show = |(id, message): (u64, String)| {
            let offset = source.offset_for(id).map_or(0, |(start, _)| start as usize);
            let before: Vec<_> = expression.get(..offset).unwrap_or_default().split('\n').collect();
            let (row, column) = (before.len(), before.last().map_or(0, |line| line.chars().count()));
            let skipped = column.saturating_sub(QUOTED);
            let line = expression.lines().nth(row - 1).unwrap_or_default();
            let line: String = line.chars().skip(skipped).take(2 * QUOTED).collect();
            let pointer = ".".repeat(column - skipped);
            format!("ERROR: <input>:{row}:{}: {message}\n | {line}\n | {pointer}^", column + 1)
        };
        std::mem::take(&mut self.errors).into_iter().take(MOST_ERRORS).map(show).collect()
    }

    fn parse(&mut self, expression: &str) -> Option<(IdedExpr, SourceInfo)> {
        let parse = || {
            let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(DEEPEST_SYNTAX);
            parser
                .parse_with_source_info(expression)
                .ok()
                .filter(|(_, source)| source.offset_for(MOST_NODES).is_none())
        };
        // The generated parser needs far more stack than a worker thread has.
        let parsed = (expression.len() <= LONGEST).then(|| on_large_stack(parse)?).flatten();
        if parsed.is_none() {
            self.gap = Some(
                "an expression is too long or too deep, or has syntax that is not known here".to_owned(),
            );
        }
        parsed
    }

    fn type_of(&mut self, node: &IdedExpr) -> Type<'a> {
        if self.depth >= DEEPEST_TREE {
            return self.give_up("an expression is too deep".to_owned());
        }
        self.depth += 1;
        let its_type = match &node.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Type::Bool,
            Expr::Literal(LiteralValue::Int(_)) => Type::Int,
            Expr::Literal(LiteralValue::Double(_)) => Type::Double,
            Expr::Literal(LiteralValue::String(_)) => Type::String,
            // The apiserver has checked all other names, which are the same for every kind. As in stock, variables are dynamic.
            Expr::Ident(name) => {
                self.names.iter().rfind(|(it, _)| it == name).map_or(Type::Dyn, |(_, it)| it.clone())
            }
            Expr::Select(select) => {
                let field = self.select(node.id, &select.operand, &select.field);
                if select.test { Type::Bool } else { field }
            }
            Expr::Call(call) => self.call(node.id, call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => {
                let items: Vec<_> = list.elements.iter().map(|item| self.type_of(item)).collect();
                let item = items.into_iter().reduce(Type::join).filter(|_| list.optional_indices.is_empty());
                Type::list_of(item.unwrap_or(Type::Dyn))
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        let _ = (self.type_of(&entry.key), self.type_of(&entry.value));
                    }
                }
                Type::Dyn
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Type::Dyn,
        };
        self.depth -= 1;
        its_type
    }

    fn select(&mut self, id: u64, operand: &IdedExpr, field: &str) -> Type<'a> {
        let whole = self.type_of(operand);
        whole.field(field).unwrap_or_else(|| match whole {
            Type::Object(..) | Type::Optional(_) => self.error(id, format!("undefined field '{field}'")),
            other => self.error(id, format!("type '{other}' does not support field selection")),
        })
    }

    fn call(&mut self, id: u64, CallExpr { func_name: function, target, args }: &CallExpr) -> Type<'a> {
        if let (operators::OPT_SELECT, [operand, field]) = (function.as_str(), &args[..])
            && let Expr::Literal(LiteralValue::String(field)) = &field.expr
        {
            return match self.select(id, operand, field) {
                optional @ Type::Optional(_) => optional,
                plain => Type::Optional(plain.into()),
            };
        }
        let operands = || target.as_deref().into_iter().chain(args);
        let types: Vec<_> = operands().map(|it| self.type_of(it)).collect();
        // A call on something dynamic may be to a library's namespace or type, which has functions of the same names.
        let is_of_library = target.is_some() && types[0].is_dyn();
        match functions::apply(function, &types) {
            Verdict::Gives(result) if !is_of_library => result,
            Verdict::Gives(_) => Type::Dyn,
            Verdict::NoOverload if !is_of_library => {
                let types = Vec::from_iter(types.iter().map(Type::to_string)).join(", ");
                self.error(id, format!("found no matching overload for '{function}' applied to '({types})'"))
            }
            // With literals and dynamic values alone, the apiserver has checked it.
            _ if operands()
                .zip(&types)
                .all(|(it, its_type)| its_type.is_dyn() || matches!(it.expr, Expr::Literal(_))) =>
            {
                Type::Dyn
            }
            _ => self.give_up(format!("the function {function} is not known here")),
        }
    }

    fn comprehension(&mut self, it: &ComprehensionExpr) -> Type<'a> {
        let item = match self.type_of(&it.iter_range) {
            Type::List(item) => Type::clone(&item),
            Type::Map(_) => Type::String,
            Type::Dyn => Type::Dyn,
            other => self.error(
                it.iter_range.id,
                format!("expression of type '{other}' cannot be range of a comprehension"),
            ),
        };
        let (outer, start) = (self.names.len(), self.type_of(&it.accu_init));
        self.names.extend([(it.iter_var.clone(), item), (it.accu_var.clone(), start)]);
        match appended_by(&it.loop_step) {
            // `map` and `filter` append to a list that starts empty.
            Some((condition, appended)) => {
                condition.into_iter().for_each(|condition| _ = self.type_of(condition));
                self.names[outer + 1].1 = self.type_of(appended);
            }
            None => _ = self.type_of(&it.loop_step),
        }
        let result = self.type_of(&it.result);
        self.names.truncate(outer);
        result
    }

    fn error(&mut self, id: u64, message: String) -> Type<'a> {
        self.errors.push((id, message));
        Type::Dyn
    }

    fn give_up(&mut self, why: String) -> Type<'a> {
        self.gap = Some(why);
        Type::Dyn
    }
}

/// The condition and the list in `condition ? result + [..] : result`. There may be no condition.
fn appended_by(step: &IdedExpr) -> Option<(Option<&IdedExpr>, &IdedExpr)> {
    let Expr::Call(call) = &step.expr else { return None };
    match (call.func_name.as_str(), &call.args[..]) {
        (operators::CONDITIONAL, [condition, then, _]) => Some((Some(condition), appended_by(then)?.1)),
        (operators::ADD, [_, list @ IdedExpr { expr: Expr::List(_), .. }]) => Some((None, list)),
        _ => None,
    }
}
