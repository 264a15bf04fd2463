//! The MCP server, on standard input and output. Its one tool records executions and runs nothing.

pub mod tool;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;

use crate::api::Client;
use crate::api::execution::CallOrigin;
use crate::model::execution::{TOOL, TOOL_NAME};
use crate::system::runtime;

/// The server's instructions, which are all that Codex shows its model until it looks for the tool.
const INSTRUCTIONS: &str = "watchdog_execution records the stages of a long task or a fix-and-check loop for the user. Skip it for short tasks.";

struct Server {
    client: Client,
    tool: Tool,
}

#[derive(Deserialize)]
struct ToolDefinition {
    description: String,
    parameters: JsonObject,
}

/// Serves the tool until the agent disconnects.
pub fn serve(client: Client) -> Result<()> {
    let ToolDefinition { description, parameters } = serde_json::from_str(TOOL)?;
    let tool = Tool::new(TOOL_NAME, description, parameters)
        .with_annotations(ToolAnnotations::new().destructive(false).open_world(false));
    runtime::block_on(async {
        let running = Server { client, tool }.serve(rmcp::transport::stdio()).await?;
        running.waiting().await?;
        Ok(())
    })
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("agent-watchdog", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![self.tool.clone()]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != TOOL_NAME {
            return Err(ErrorData::invalid_params(format!("the only tool is {TOOL_NAME}"), None));
        }
        let meta =
            |name| context.meta.get(name).and_then(|value| value.as_str()).map(str::to_owned);
        let client = self.client.clone();
        let origin = CallOrigin {
            threads: Vec::from_iter(meta("threadId")),
            call: meta("claudecode/toolUseId"),
        };
        let call = move || {
            tool::call(&client.reloaded(), &origin, &request.arguments.unwrap_or_default().into())
        };
        let answer = tokio::task::spawn_blocking(call)
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(match answer {
            Ok(words) => CallToolResult::success(vec![ContentBlock::text(words)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.reason)]),
        }
        .into())
    }
}
